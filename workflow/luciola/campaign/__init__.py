"""The active-learning loop: one function per rule, and the state that they share."""
