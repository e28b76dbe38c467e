# Oxygen under EMT tests the algorithms, not the chemistry. Two layers keep the study affordable.
name: Cu6O4 on the "8" cell of Cu(111), EMT
system:
  formula: Cu6O4
  substrate: {element: Cu, facet: 111, layers: 2, supercell: [[3, 2], [-1, 2]]}
target: {calculator: emt}
search: {absorption: 0.02}
budget: {target_calls: 80}
study: {generations: 9, tolerance: 0.005}
