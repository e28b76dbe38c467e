"""Models of the energy alone, from one fingerprint of the whole cluster."""
