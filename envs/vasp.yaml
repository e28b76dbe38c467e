channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - ase>=3.30
      - custodian>=2026.11.30
      - h5py>=3.16
      - numpy>=2.6
      - psutil>=7.2
      - pydantic>=2.14
      - pymatgen>=2026.10.24
      - pyyaml>=6.0
      - scipy>=1.18
