name: Li20 on PBE
system:
  formula: Li20
target:
  calculator: gpaw
  options: {h: 0.3, spin_polarised: false, keywords: {legacy_gpaw: true}}
budget:
  target_calls: 120
rerank:
  isomers: 4
  targets: [{name: plane waves, options: {mode: pw, cutoff: 300, box: 20}}]
