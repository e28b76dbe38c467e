usage:
  mandatory-flags:
    desc: >-
      The rules are thin entries to the `luciola` package, so first `pip install` this repository
      beside Snakemake. These flags let a search resume without repeating a calculation.
    flags: --rerun-triggers mtime --ignore-incomplete --nolock
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: false
