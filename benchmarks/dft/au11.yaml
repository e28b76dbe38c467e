name: Au11 on PBE
system:
  formula: Au11
target:
  calculator: gpaw
  options: {h: 0.25, spin_polarised: false, keywords: {legacy_gpaw: true}}
budget:
  target_calls: 60
