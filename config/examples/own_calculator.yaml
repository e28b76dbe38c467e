# Any ASE calculator: here from pair_potential.py, which lies beside this file.
system:
  formula: Ar13
target:
  calculator: ase
  factory: pair_potential:lennard_jones
  options: {epsilon: 0.0104, sigma: 3.4}
verification:
  fmax: 0.002 # argon is soft
budget:
  target_calls: 60
