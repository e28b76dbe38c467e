# A charged, closed-shell cluster, with more isomers verified.
system:
  formula: Au7
  charge: -1
  spin: 0
target:
  calculator: xtb
verification:
  isomers: 4
budget:
  target_calls: 140
