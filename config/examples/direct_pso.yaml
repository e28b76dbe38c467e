# The lithium paper's baseline: a particle swarm on the target itself, with no surrogate search.
system:
  formula: Li20
target:
  calculator: xtb
sampling: {particles: 20, generations: 24, relax_steps: 100}
search: {min_distance: 0.957}
verification: {isomers: 0}
budget: {target_calls: 50000, search_rounds: 0}
