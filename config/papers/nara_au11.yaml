# NARA's gold campaign (doi:10.20517/aiagent.2025.13). docs/papers.md explains each setting.
name: Au11, NARA's protocol
system:
  formula: Au11
target:
  calculator: vasp
  options:
    box: 20
    variants: {Au: Au}
    incar: {GGA: PE, ENCUT: 500, EDIFF: 1e-5}
surrogate: {network: nara, uncertainty: learning_loss}
search: {extra_moves: false, agents: 30, random_step: 0.5, attraction: 0.9, absorption: 0.05}
selection:
  initial: 20
  representatives: 2
  freeze: true
  batch: 3
  longest_wait: 10
  relax_steps: 5
  exploration: 1
verification: {fmax: 0.01, isomers: 5}
budget: {target_calls: 800, patience_generations: 75}
