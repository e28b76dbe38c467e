"""What a campaign has found: isomers, stability, the summary and the report."""
