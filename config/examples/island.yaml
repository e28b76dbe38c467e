# A supported cluster. For your own slab, write `substrate: slab.vasp`.
system:
  formula: Cu7
  substrate: {element: Cu, facet: 111, supercell: [5, 5]}
target:
  calculator: emt
budget:
  target_calls: 40
