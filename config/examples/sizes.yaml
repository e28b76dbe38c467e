# A sweep over sizes: binding energies, second differences and magic sizes.
system:
  formula: Cu10-20
target:
  calculator: emt
