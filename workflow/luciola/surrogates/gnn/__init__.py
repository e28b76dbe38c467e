"""What both graph networks share."""
