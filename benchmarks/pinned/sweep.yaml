system: {formula: Cu5-7}
target: {calculator: emt}
search: {agents: 12}
verification: {isomers: 1}
budget: {target_calls: 60}
