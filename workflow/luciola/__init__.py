"""Luciola: active-learning search for the lowest-energy structures of atomic clusters."""

__version__ = "0.1.0"
