"""`target.options` of the calculators that are outside programs."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, field_validator

from luciola.settings.section import AnyCase, Section


class ProgramOptions(Section):
    box: float | None = Field(None, gt=11, le=200)
    """Edge in Å of the campaign's one cubic box. A cluster is searched only if it is 10 Å
    shorter. The default has room for flat isomers of up to about 20 atoms."""
    kpoint_spacing: float = Field(0.25, ge=0.02)
    """On a substrate, in Å⁻¹ with the factor 2π."""


class VaspOptions(ProgramOptions):
    command: str = "vasp_std"
    """The executable and its arguments, without `srun` or `mpirun`. With spin-orbit coupling,
    `vasp_std` in its name becomes `vasp_ncl`."""
    gamma_command: str | None = None
    """Used in its place when the mesh is 1×1×1, as for every cluster: usually `vasp_gam`."""
    potcars: Path | None = None
    """The POTCAR tree, or one set in it. The default is `$VASP_PP_PATH` or `$PMG_VASP_PSP_DIR`."""
    variants: dict[str, str] = {}
    """The POTCAR of an element, as in `{Li: Li}`. The default is VASP's recommended one."""
    incar: dict[str, JsonValue] = {}
    """Tags that override the defaults; `null` deletes one. Lists by species are given by element,
    as in `LDAUU: {Ni: 6.2}`."""
    vdw_kernel: Path | None = None
    """`vdw_kernel.bindat`, or its folder, for `LUSE_VDW`. The default is the one in
    `$ASE_VASP_VDW` or in `potcars`. Without one, VASP computes it in every call."""
    new_tags: list[str] = []
    """Tags in `incar` that are right although they look like a misspelling of a known one."""
    moments: dict[str, float] = {}
    """Starting moment by element. The default is the free atom's for open d and f shells, and
    0.6 otherwise."""

    @field_validator("incar")
    @classmethod
    def _upper_case(cls, tags: dict[str, Any]) -> dict[str, Any]:
        upper = {tag.strip().upper(): value for tag, value in tags.items()}
        if len(upper) < len(tags):
            raise ValueError("a tag is given twice, in different letter case")
        return upper


class GpawOptions(ProgramOptions):
    command: str = "gpaw python"
    """How to run a Python script under GPAW. It may lie in another environment."""
    xc: str = "PBE"
    """The exchange-correlation functional."""
    mode: Annotated[Literal["lcao", "fd", "pw"], AnyCase] = "lcao"
    """Atomic orbitals, a real-space grid, or plane waves."""
    basis: str = "dzp"
    """For `lcao`, and for the starting guess of the other modes."""
    h: float = Field(0.2, ge=0.05, le=0.5)
    """Largest grid spacing in Å, for `lcao` and `fd`."""
    cutoff: float = Field(400, ge=100)
    """For `pw`, in eV."""
    smearing: float = Field(0.1, ge=0)
    """Fermi-Dirac width in eV."""
    spin_polarised: bool = True
    """`false` halves the cost, and is right only for closed shells."""
    moments: dict[str, float] = {}
    """Starting moment by element, with the same default as for VASP."""
    keywords: dict[str, JsonValue] = {}
    """Further keywords of `GPAW(...)`."""


OPTIONS: dict[str, type[ProgramOptions]] = {"vasp": VaspOptions, "gpaw": GpawOptions}
