rule report:
    input:
        report_inputs,
    output:
        **RESULTS,
        isomers=TABLES["isomers"],
        structures=TABLES["structures"],
    log:
        "logs/report.log",
    localrule: True
    conda:
        "../../envs/report.yaml"
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        command=entry("report"),
    shell:
        "({params.command}) > {log:q} 2>&1"


rule landscape:
    input:
        plan=last_plan,
    output:
        **LANDSCAPE,
    log:
        "logs/{formula}landscape.log",
    localrule: True
    conda:
        f"../../envs/{loop.learn_environment}.yaml"
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        command=entry("landscape"),
    shell:
        "({params.command} {wildcards.formula}) > {log:q} 2>&1"
