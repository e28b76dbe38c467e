"""The steps of a round, one module for each rule. Snakemake and `luciola.run` both call these."""
