system: {formula: Au7}
target: {calculator: emt}
surrogate: {network: nara, uncertainty: learning_loss, channels: 4, body_steps: 40}
search: {extra_moves: false, agents: 6}
selection:
  {initial: 6, representatives: 2, freeze: true, batch: 2, longest_wait: 2, relax_steps: 3, exploration: 1}
verification: {isomers: 1}
budget: {target_calls: 70, patience_generations: 6}
