"""Models that stand in for the target."""
