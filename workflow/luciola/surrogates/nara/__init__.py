"""The network of the NARA paper."""
