"""VASP as the target."""
