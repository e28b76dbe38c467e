"""What a campaign hands to its user."""
