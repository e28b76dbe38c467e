# The published minimum is -102.372663 epsilon = -20.474533 eV (Wales and Doye, cond-mat/9803344).
# The element is a placeholder whose bond length is the potential's.
name: 25 Lennard-Jones atoms
system: {formula: Cu25}
target:
  calculator: ase
  factory: ase.calculators.lj:LennardJones
  options: {epsilon: 0.2, sigma: 2.35, rc: 100}
surrogate: {bands: false}
budget: {target_calls: 60}
study:
  algorithms: [firefly, basin_hopping, parallel_basin_hopping, firefly_extra_moves]
  generations: 9
