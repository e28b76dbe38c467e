"""The default network: a physical baseline, a compact body, and a readout in closed form."""
