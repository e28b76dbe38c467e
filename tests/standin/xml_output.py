"""The stand-in's vasprun.xml, in the pieces that VASP writes one after another."""

from xml.sax.saxutils import escape

import numpy as np

VERSION = "5.4.4"


def _word(value):
    if isinstance(value, bool | np.bool_):
        return "T" if value else "F"
    return f"{value:16.8f}" if isinstance(value, float) else escape(str(value))


def _tag(name, value):
    element, values = ("v", value) if isinstance(value, list) else ("i", [value])
    kind = {bool: "logical", int: "int", str: "string"}.get(type(values[0]))
    typed = f' type="{kind}"' if kind else ""
    return f'  <{element}{typed} name="{name}">{" ".join(map(_word, values))}</{element}>\n'


def _block(element, content, attributes=""):
    return f" <{element}{attributes}>\n{content} </{element}>\n"


def _tags(tags):
    return "".join(_tag(name, value) for name, value in tags.items())


def _varray(name, rows, attributes=""):
    lines = "".join(f"  <v{attributes}> {' '.join(map(_word, row))} </v>\n" for row in rows)
    return _block("varray", lines, f' name="{name}"{attributes}')


def _array(name, fields, rows):
    head = "".join(f"  <field>{field}</field>\n" for field in fields)
    lines = "".join(f"  <rc>{''.join(f'<c>{_word(c)}</c>' for c in row)}</rc>\n" for row in rows)
    return _block("array", head + _block("set", lines), f' name="{name}"')


def _structure(job, scaled, name=""):
    cell = job.atoms.cell
    crystal = _varray("basis", cell[:]) + _tag("volume", float(cell.volume))
    text = _block("crystal", crystal + _varray("rec_basis", cell.reciprocal()[:]))
    text += _varray("positions", scaled)
    if name and job.movable is not None:
        text += _varray("selective", job.movable, ' type="logical"')
    return _block("structure", text, f' name="{name}"' if name else "")


def _energy(values):
    names = ("e_fr_energy", "e_wo_entrp", "e_0_energy")
    lines = (f'  <i name="{n}">{_word(v)} </i>\n' for n, v in zip(names, values, strict=True))
    return _block("energy", "".join(lines))


def head(job):
    used = dict(job.parameters)
    used["ENMAX"] = used.pop("ENCUT")  # its name in this block
    mesh = _tags({"divisions": job.mesh, "usershift": [0.0] * 3})
    kpoints = _block("generation", mesh, ' param="Gamma"')
    kpoints += _varray("kpointlist", [[0.0] * 3]) + _varray("weights", [[1.0]])
    atoms = [(s, kind + 1) for kind, (s, count) in enumerate(job.kinds) for _ in range(count)]
    kinds = [
        (count, symbol, 1.0, valence, title)
        for (symbol, count), valence, title in zip(job.kinds, job.valences, job.titles, strict=True)
    ]
    info = f"  <atoms>{len(atoms)}</atoms>\n  <types>{len(kinds)}</types>\n"
    info += _array("atoms", ["element", "atomtype"], atoms)
    fields = ["atomspertype", "element", "mass", "valence", "pseudopotential"]
    return (
        '<?xml version="1.0" encoding="ISO-8859-1"?>\n<modeling>\n'
        + _block("generator", _tags({"program": "vasp", "version": VERSION}))
        + _block("incar", _tags(job.incar))
        + _block("kpoints", kpoints)
        + _block("parameters", _block("separator", _tags(used), ' name="electronic"'))
        + _block("atominfo", info + _array("atomtypes", fields, kinds))
        + _structure(job, job.atoms.get_scaled_positions(), "initialpos")
    )


def iterations(step):
    return " <calculation>\n" + _block("scstep", _energy(step.energies)) * step.iterations


def forces(job, step):
    rows = step.forces.tolist()
    if "force_asterisks" in step.faults:
        rows[-1][0] = "*" * 16
    return _structure(job, step.scaled) + _varray("forces", rows)


def energy(job, step):
    values = ["*" * 16] * 3 if "energy_asterisks" in step.faults else step.energies
    return _varray("stress", np.zeros((3, 3))) + _energy(values) + " </calculation>\n"


def tail(job, step):
    return _structure(job, step.scaled, "finalpos") + "</modeling>\n"
