# Real DFT without a licence.
system:
  formula: Li4
target:
  calculator: gpaw
  options: {h: 0.25}
verification:
  isomers: 1
budget:
  target_calls: 24
