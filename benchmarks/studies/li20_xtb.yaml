# config/papers/topology_li20.yaml with xTB as the target, and a sixth of its training structures.
name: Li20, topology and PSO, GFN1-xTB
system: {formula: Li20}
target: {calculator: xtb, structures_per_job: 100}
sampling:
  formulas: [Li3, Li4, Li5, Li6, Li7, Li8, Li9, Li10]
  particles: 25
  generations: 13
  relax_steps: 20
surrogate: {model: topology, regressor: neural, epochs: 30}
search: {algorithm: pso, agents: 2000, generations: 14, best_of_generation: 3, min_distance: 0.957}
selection: {batch: 45, relax_steps: 100}
budget: {target_calls: 50000, search_rounds: 1}
