"""Optimisation: relaxation, the firefly search, selection and verification."""
