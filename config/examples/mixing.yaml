# A sweep over an alloy's compositions: its mixing energy and convex hull.
system:
  formula: Cu0-7Ag0-7
  atoms: 7
target:
  calculator: emt
