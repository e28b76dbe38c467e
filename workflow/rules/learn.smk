rule train:
    input:
        calls=CALLS,
    output:
        model=MODEL,
    log:
        "logs/{round}/train.log",
    retries: loop.retries
    conda:
        f"../../envs/{loop.learn_environment}.yaml"
    threads: 4
    resources:
        mem_mb=growing(4000),
        runtime=growing(60),
    params:
        command=entry("train"),
    shell:
        "({params.command} {wildcards.round}) > {log:q} 2>&1"


rule search:
    input:
        model=MODEL,
        calls=CALLS,
    output:
        candidates=CANDIDATES,
    log:
        "logs/{round}/search.log",
    retries: loop.retries
    conda:
        f"../../envs/{loop.learn_environment}.yaml"
    threads: 4
    resources:
        mem_mb=growing(4000),
        runtime=growing(60),
    params:
        command=entry("search"),
    shell:
        "({params.command} {wildcards.round}) > {log:q} 2>&1"
