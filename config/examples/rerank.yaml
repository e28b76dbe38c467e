# Search with PBE, then set dispersion, a hybrid functional and the quartet beside it.
system:
  formula: Au11
target:
  calculator: vasp
rerank:
  window: 0.5
  targets:
    - {name: D3, options: {incar: {IVDW: 12}}}
    - {name: HSE06, options: {incar: {LHFCALC: true, HFSCREEN: 0.2, ALGO: All}}}
    - {name: quartet, spin: 3}
