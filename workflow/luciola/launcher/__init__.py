"""Starts Snakemake on a campaign, watches it and stops it."""
