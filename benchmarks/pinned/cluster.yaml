system: {formula: Cu6Ag5}
target: {calculator: emt}
search: {agents: 16}
budget: {target_calls: 50}
rerank: {targets: {name: long, options: {asap_cutoff: true}}, isomers: 2, relax_steps: 2}
