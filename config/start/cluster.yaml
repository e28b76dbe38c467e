# A free cluster. Units are eV and Å, and relative paths start at this file.
name: my cluster

system:
  formula: Au11 # or a sweep, such as Au8-12
  # charge: -1
  # spin: 0 # unpaired electrons

target:
  calculator: xtb # runs anywhere; for DFT, choose vasp or gpaw
  # options: # for vasp
  #   gamma_command: vasp_gam
  #   potcars: ~/vasp/potpaw_PBE.54
  #   incar: {NCORE: 4}

selection:
  batch: 4 # structures in each round, which is one wait in the queue

budget:
  target_calls: 100 # a hard ceiling

# seeds: [known/*.xyz] # structures that you know
# data: [earlier-campaign] # labels to learn from
