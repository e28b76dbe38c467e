from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"
include: "workflow/rules/plan.smk"
include: "workflow/rules/label.smk"
include: "workflow/rules/learn.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        results=list(RESULTS.values()),
        # Results of an earlier, smaller budget must not pass for the end.
        plan=last_plan,


onstart:
    loop.start()


onsuccess:
    loop.finish()
