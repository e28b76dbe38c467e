# The demo: the ground state of eleven gold atoms. docs/settings.md lists every key.
name: gold eleven
system:
  formula: Au11
target:
  calculator: xtb
  options:
    method: GFN1-xTB
    electronic_temperature: 1000
selection:
  batch: 4
budget:
  target_calls: 80
seed: 0
