rule report:
    input:
        plan=last_plan,
    output:
        **RESULTS,
    log:
        "logs/report.log",
    localrule: True
    conda:
        "../../envs/luciola.yaml"
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        command=entry("report"),
    shell:
        "({params.command}) > {log:q} 2>&1"
