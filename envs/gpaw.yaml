# All from conda-forge, since GPAW is compiled against its libraries.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - ase>=3.29
  - gpaw>=25.7
  - gpaw-data>=1.0
  - h5py>=3.16
  - numpy>=2.5
  - psutil>=7.2
  - pydantic>=2.13
  - pyyaml>=6.0
  - scipy>=1.18
