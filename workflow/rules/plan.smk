checkpoint seed:
    input:
        config=CONFIG,
    output:
        plan=PLAN,
    log:
        "logs/{round}/seed.log",
    wildcard_constraints:
        round=loop.unplanned(first=True),
    localrule: True
    conda:
        "../../envs/luciola.yaml"
    resources:
        mem_mb=1000,
        runtime=10,
    params:
        command=entry("seed"),
    shell:
        "({params.command}) > {log:q} 2>&1"


checkpoint select:
    input:
        candidates=loop.candidates_for,
    output:
        plan=PLAN,
    log:
        "logs/{round}/select.log",
    wildcard_constraints:
        round=loop.unplanned(first=False),
    localrule: True
    conda:
        "../../envs/luciola.yaml"
    resources:
        mem_mb=1000,
        runtime=10,
    params:
        command=entry("select"),
    shell:
        "({params.command} {wildcards.round}) > {log:q} 2>&1"
