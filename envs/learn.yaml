channels:
  - conda-forge
dependencies:
  - python=3.14
  - mpi4py>=4.1  # with an MPI library
  - pip
  - pip:
      - ase>=3.30
      - h5py>=3.16
      - matplotlib>=3.11
      - numpy>=2.6
      - psutil>=7.2
      - pydantic>=2.14
      - pyyaml>=6.0
      - scipy>=1.18
      - spglib>=2.8
      - torch>=2.16
