# The published minimum is -17.032142 eV (Doye, Phys. Rev. B 68, 195418), whatever r0 is.
name: Zn13, Gupta potential
system: {formula: Zn13}
target:
  calculator: ase
  factory: potentials:Gupta
  options: {a: 0.1477, xi: 0.89, p: 9.689, q: 4.602, r0: 2.66}
budget: {target_calls: 60}
study:
  algorithms: [firefly, basin_hopping, parallel_basin_hopping, firefly_extra_moves]
  generations: 9
  tolerance: 0.01
