"""Work that calls no target: fits, validations and comparisons of algorithms."""
