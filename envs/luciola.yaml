channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - ase>=3.30
      - h5py>=3.16
      - numpy>=2.6
      - psutil>=7.2
      - pydantic>=2.14
      - pyyaml>=6.0
      - scipy>=1.18
      - spglib>=2.8
      - tblite>=0.8
