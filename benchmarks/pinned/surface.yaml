system:
  formula: Cu2Ag2
  substrate: {element: Cu, facet: 111, layers: 2, supercell: [3, 3]}
target: {calculator: emt}
search: {agents: 12}
budget: {target_calls: 36}
