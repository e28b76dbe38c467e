channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - ase>=3.30
      - h5py>=3.16
      - jinja2>=3.1
      - matplotlib>=3.11
      - numpy>=2.6
      - psutil>=7.2
      - pydantic>=2.14
      - pymatgen>=2026.10.24
      - pyyaml>=6.0
      - scipy>=1.18
      - spglib>=2.8
