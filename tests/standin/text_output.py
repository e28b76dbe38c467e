"""The stand-in's OUTCAR, OSZICAR and CONTCAR."""

from standin.physics import total_moment
from standin.xml_output import VERSION

RULE = " " + "-" * 83 + "\n"


def _rows(rows, form):
    return "".join("".join(format(value, form) for value in row) + "\n" for row in rows)


def _cell(job):
    cell = job.atoms.cell
    rows = ([*a, *b] for a, b in zip(cell[:], cell.reciprocal()[:], strict=True))
    title = "      direct lattice vectors                 reciprocal lattice vectors\n"
    return title + _rows(rows, "13.9f") + "\n"


def head(job, ranks):
    used = job.parameters
    text = f" vasp.{VERSION} (stand-in) complex\n running on {ranks:4d} total cores\n\n INCAR:\n"
    text += "".join(f" POTCAR:    {title}\n" for title in job.titles)
    for (symbol, _), title in zip(job.kinds, job.titles, strict=True):
        text += f" POTCAR:    {title}\n   VRHFIN ={symbol}: made up\n   TITEL  = {title}\n"
    text += f"""
 generate k-points for: {_rows([job.mesh], "5d")}
 Dimension of arrays:
   k-points  NKPTS =      1   k-points in BZ  NKDIM =      1   number of bands  NBANDS= \
{used["NBANDS"]:6d}
   total plane-waves  NPLWV =   1000
   ions per type =  {_rows([[count for _, count in job.kinds]], "6d")}
   ENCUT  = {used["ENCUT"]:6.1f} eV
   NELM   = {used["NELM"]:6d};   NELMIN={used["NELMIN"]:3d}
   ISMEAR = {used["ISMEAR"]:5d};   SIGMA  = {used["SIGMA"]:6.2f}
   ZVAL   = {_rows([job.valences], "6.2f")}"""
    for tag in (
        *("PREC", "ISPIN", "LNONCOLLINEAR", "LSORBIT", "LASPH", "EDIFF", "LREAL", "EDIFFG", "NSW"),
        *("IBRION", "ISIF", "ISYM", "NELECT", "NUPDOWN", "LDIPOL", "IDIPOL", "GGA", "LHFCALC"),
    ):
        value = "FT"[used[tag]] if isinstance(used[tag], bool) else used[tag]
        text += f"   {tag:<6} = {value:>6}\n"
    return f"""{text}
{_cell(job)} k-points in reciprocal lattice and weights: stand-in
   0.00000000  0.00000000  0.00000000       1.000

 position of ions in cartesian coordinates  (Angst):
{_rows(job.atoms.get_positions(wrap=True), "13.8f")}
"""


def iterations(job, step, number):
    moment = total_moment(job.parameters)
    shown = "" if moment is None else f"{moment:15.7f}"
    text = "".join(
        f"{'-' * 39} Iteration {number:6d}({iteration + 1:4d})  {'-' * 39}\n\n"
        f" number of electron {job.parameters['NELECT']:15.7f} magnetization {shown}\n"
        f"  free energy    TOTEN  = {step.energy:18.8f} eV\n\n"
        for iteration in range(step.iterations)
    )
    # VASP 5 says so after NELM iterations too.
    return f"{text}{'-' * 24} aborting loop because EDIFF is reached {'-' * 40}\n\n"


def forces(job, step):
    rows = [
        [f"{x:13.5f}" for x in position] + ["   "] + [f"{x:14.6f}" for x in force]
        for position, force in zip(step.scaled @ job.atoms.cell[:], step.forces, strict=True)
    ]
    if "force_asterisks" in step.faults:
        rows[-1][4] = "*" * 14
    return (
        f" E-fermi :  -1.0000     XC(G=0):  -1.0000     alpha+bet : -1.0000\n\n{_cell(job)}"
        f" POSITION{' ' * 39}TOTAL-FORCE (eV/Angst)\n{RULE}{_rows(rows, '')}{RULE}"
        f"    total drift: {_rows([step.forces.sum(axis=0)], '14.6f')}\n"
    )


def energy(step):
    hidden = "energy_asterisks" in step.faults
    free, bare, zero = ("*" * 18 if hidden else f"{value:18.8f}" for value in step.energies)
    return (
        f"  FREE ENERGIE OF THE ION-ELECTRON SYSTEM (eV)\n  {'-' * 51}\n"
        f"  free  energy   TOTEN  = {free} eV\n\n"
        f"  energy  without entropy={bare}  energy(sigma->0) ={zero}\n\n"
    )


RELAXED = " reached required accuracy - stopping structural energy minimisation\n"


def tail(seconds):
    return (
        f"\n General timing and accounting informations for this job:\n {'=' * 56}\n\n"
        f"                  Total CPU time used (sec): {seconds:12.3f}\n"
        f"                         Elapsed time (sec): {seconds:12.3f}\n"
        "                   Maximum memory used (kb):       50000.\n"
    )


def oszicar_iterations(step):
    title = "       N       E                     dE             d eps       ncg     rms\n"
    return title + "".join(
        f"DAV: {n + 1:3d}   {step.energy:19.12E}   -0.10000E-04   -0.10000E-04   100   0.100E-02\n"
        for n in range(step.iterations)
    )


def oszicar_energy(job, step, number, change):
    moment = total_moment(job.parameters)
    text = f"{number:4d} F= {step.energy:.8E} E0= {step.energies[2]:.8E}  d E ={change:.6E}"
    return text + ("\n" if moment is None else f"  mag={moment:11.4f}\n")


def contcar(job, step):
    rows = _rows(step.scaled, "20.16f").splitlines()
    if job.movable is not None:
        flags = ("".join("   T" if free else "   F" for free in atom) for atom in job.movable)
        rows = [row + flag for row, flag in zip(rows, flags, strict=True)]
    return (
        f"stand-in\n   1.0\n{_rows(job.atoms.cell[:], '22.16f')}"
        + _rows(zip(*job.kinds, strict=True), ">6")
        + ("" if job.movable is None else "Selective dynamics\n")
        + "\n".join(["Direct", *rows, ""])
    )
