system: {formula: Li8}
target: {calculator: xtb, structures_per_job: 5}
sampling: {formulas: [Li3, Li5, Li8], particles: 3, generations: 3, relax_steps: 3}
surrogate: {model: topology, regressor: neural, epochs: 3}
search: {algorithm: pso, agents: 20, generations: 2, best_of_generation: 3, min_distance: 0.957}
selection: {batch: 4, relax_steps: 3}
verification: {isomers: 1}
budget: {target_calls: 400, search_rounds: 2}
