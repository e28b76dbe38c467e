"""Stand-ins for VASP and its POTCARs, which are licensed."""
