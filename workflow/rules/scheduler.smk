from luciola.launcher import executor

executor.mend_slurm_executor(loop.campaign.folder)
