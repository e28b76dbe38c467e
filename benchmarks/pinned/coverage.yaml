system:
  formula: CuO1-2
  substrate: {element: Cu, facet: 111, layers: 2, supercell: [2, 2]}
target: {calculator: emt}
search: {agents: 10, generations: 1}
verification: {isomers: 1}
budget: {target_calls: 80}
