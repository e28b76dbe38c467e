# The lithium campaign of Chen, Chen, Weng, Jiang, Wei and Pan (2020). docs/papers.md explains it.
name: Li20, topology and PSO
system:
  formula: Li20
target:
  calculator: vasp
  options:
    box: 26 # the same for Li20 and Li40, so that either can use the other's labels as `data`
    incar: {GGA: PE, ENCUT: 520}
sampling:
  formulas: [Li3, Li4, Li5, Li6, Li7, Li8, Li9, Li10]
  particles: 50
  generations: 21
  relax_steps: 20
surrogate: {model: topology, regressor: neural}
search:
  algorithm: pso
  agents: 2000
  generations: 14 # after the first
  best_of_generation: 3
  min_distance: 0.957 # 2.45 Å
selection: {batch: 45, relax_steps: 100}
budget: {target_calls: 175000, search_rounds: 1}
