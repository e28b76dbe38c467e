rule study_run:
    input:
        model=study_model,
    output:
        run=STUDY_RUN,
    log:
        "logs/study/{key}-{algorithm}-{replicate}.log",
    retries: loop.retries
    conda:
        f"../../envs/{loop.learn_environment}.yaml"
    threads: needs.THREADS["study_run"]
    resources:
        mem_mb=growing("study_run", "mem_mb"),
        runtime=growing("study_run", "runtime"),
    params:
        command=entry("study_run"),
    shell:
        "({params.command} {wildcards.algorithm:q} {wildcards.replicate}) > {log:q} 2>&1"


rule study:
    input:
        mark=study_mark,


rule comparison:
    input:
        runs=study_runs,
    output:
        mark=STUDY_MARK,
    log:
        "logs/study/{key}.log",
    localrule: True
    conda:
        f"../../envs/{loop.learn_environment}.yaml"
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        command=entry("study"),
    shell:
        "({params.command}) > {log:q} 2>&1"


rule validation_run:
    input:
        config=CONFIG,
    output:
        run=VALIDATION_RUN,
    log:
        "logs/validation/{key}-{model}-{split}.log",
    retries: loop.retries
    conda:
        "../../envs/regression.yaml"
    threads: needs.THREADS["validation_run"]
    resources:
        mem_mb=growing("validation_run", "mem_mb"),
        runtime=growing("validation_run", "runtime"),
    params:
        command=entry("validation_run"),
    shell:
        "({params.command} {wildcards.model:q} {wildcards.split:q}) > {log:q} 2>&1"


rule validation:
    input:
        runs=loop.validation_runs,
    output:
        mark=VALIDATION_MARK,
    log:
        "logs/validation/{key}.log",
    localrule: True
    conda:
        "../../envs/regression.yaml"
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        command=entry("validation"),
    shell:
        "({params.command}) > {log:q} 2>&1"
