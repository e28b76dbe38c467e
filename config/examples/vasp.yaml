# Au11 with PBE. Run it with a Slurm profile; docs/cluster.md has the steps.
system:
  formula: Au11
target:
  calculator: vasp
  options:
    command: vasp_std
    gamma_command: vasp_gam
    # potcars: ~/vasp/potpaw_PBE.54   # default: $VASP_PP_PATH
    incar:
      NCORE: 4
selection:
  batch: 4
budget:
  target_calls: 100
