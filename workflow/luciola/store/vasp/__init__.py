"""Reading what VASP wrote: vasprun.xml and OUTCAR, whole or cut short."""

from luciola.store.vasp.reading import output_kind, read_vasp
from luciola.store.vasp.run import VaspRun

__all__ = ["VaspRun", "output_kind", "read_vasp"]
