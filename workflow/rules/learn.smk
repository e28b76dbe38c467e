rule train:
    input:
        calls=CALLS,
    output:
        model=MODEL,
    log:
        "logs/{round}/train.log",
    group:
        "learn"
    conda:
        "../../envs/luciola.yaml"
    threads: 4
    resources:
        mem_mb=4000,
        runtime=60,
    params:
        command=entry("train"),
    shell:
        "{params.command:q} {wildcards.round} > {log:q} 2>&1"


rule search:
    input:
        model=MODEL,
        calls=CALLS,
    output:
        candidates=CANDIDATES,
    log:
        "logs/{round}/search.log",
    group:
        "learn"
    conda:
        "../../envs/luciola.yaml"
    threads: 4
    resources:
        mem_mb=4000,
        runtime=60,
    params:
        command=entry("search"),
    shell:
        "{params.command:q} {wildcards.round} > {log:q} 2>&1"
