# NARA's "8" oxide on Cu(111) (doi:10.20517/aiagent.2025.13). docs/papers.md explains each setting.
name: The "8" oxide on Cu(111), NARA's protocol
system:
  formula: Cu5-7O3-5 # a sweep, since the paper does not state the overlayer's composition
  substrate:
    element: Cu
    facet: 111
    layers: 4
    fixed_layers: 2
    supercell: [[3, 2], [-1, 2]]
    lattice_constant: 3.63 # PBE
    vacuum: 19 # leaves the paper's 14 Å above the overlayer
target:
  calculator: vasp
  options:
    kpoint_spacing: 0.15
    incar: {GGA: PE, ENCUT: 500, EDIFF: 1e-5}
surrogate: {network: nara, uncertainty: learning_loss}
search: {extra_moves: false, agents: 30, random_step: 0.5, attraction: 0.9, absorption: 0.02}
selection:
  initial: 45 # this and the batch are shared among the nine formulas
  representatives: 2
  freeze: true
  batch: 27
  longest_wait: 10
  relax_steps: 5
  exploration: 1
verification: {fmax: 0.01}
budget: {target_calls: 4500, patience_generations: 75}
