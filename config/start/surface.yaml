# Atoms on a surface. Units are eV and Å, and relative paths start at this file.
name: my surface

system:
  formula: Pd4 # the atoms to place; or a sweep, such as Cu5-7O3-5
  substrate: # or your own file, with its cell and fixed atoms: `substrate: slab.vasp`
    element: Cu
    facet: 100
    layers: 3
    supercell: [4, 4]
    # lattice_constant: 3.63 # your target's; the default is the measured one

target:
  calculator: emt # runs anywhere; for DFT, choose vasp or gpaw
  # options: # for vasp
  #   potcars: ~/vasp/potpaw_PBE.54
  #   kpoint_spacing: 0.25
  #   incar: {NCORE: 4}

selection:
  batch: 4 # structures in each round, which is one wait in the queue

budget:
  target_calls: 100 # a hard ceiling

# seeds: [known.vasp] # structures that you know
