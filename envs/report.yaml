channels:
  - conda-forge
dependencies:
  - python>=3.11
  - ase>=3.25
  - h5py>=3.11
  - numpy>=2
  - psutil>=6
  - pydantic>=2.9
  - pyyaml>=6
  - scipy>=1.14
  - spglib>=2.7
  - jinja2>=3.1
  - matplotlib-base>=3.8
  - pymatgen>=2025
