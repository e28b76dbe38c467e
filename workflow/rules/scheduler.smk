from luciola.launcher import executor

executor.register()
