"""Geometry of clusters: frames, generation, conditioning, moves, alignment and identity."""
