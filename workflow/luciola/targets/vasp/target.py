"""Runs VASP on one structure, and trusts its output only as far as it matches the request."""

import hashlib
import json
import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from ase.data import chemical_symbols

from luciola.errors import LuciolaError
from luciola.settings.formulas import numbers_of
from luciola.settings.programs import VaspOptions
from luciola.store.vasp import VaspRun, read_vasp
from luciola.structures.frame import ATOM, PROBE, VERIFY, Array, Frame
from luciola.targets import program
from luciola.targets.base import CUT_SHORT, Run
from luciola.targets.moments import starting_moments
from luciola.targets.room import boxed
from luciola.targets.vasp import incar, species
from luciola.targets.vasp.inputs import ION_TAGS, KERNEL, REMEDIES, Inputs, right_handed, slab_tags
from luciola.targets.vasp.potcars import Potcar, find_potcars, potcar_root, recommended
from luciola.targets.vasp.recovery import lacks_bands, remedy

# VASP reports these as they were given. It recodes others, for which only INCAR can vouch.
_ECHOED = ("ENCUT", "ISMEAR", "SIGMA", "ISPIN", "NELECT", "NUPDOWN", "LASPH", "LHFCALC", "IVDW")


class Vasp(program.Program):
    Options = VaspOptions
    options: VaspOptions
    relaxes = has_pseudo_hydrogens = True

    def _species(self, numbers: Sequence[int] | Array) -> list[str]:
        """Of each atom. The substrate's come first."""
        names = [chemical_symbols[z] for z in numbers]
        if self.substrate and self.substrate.pseudo_valences is not None:
            for index in np.flatnonzero(valences := self.substrate.pseudo_valences):
                names[index] = "H" + f"{valences[index]:g}".removeprefix("0")
        return names

    @cached_property
    def _root(self) -> Path:
        return potcar_root(self.options.potcars, self.settings.target.base_directory)

    @cached_property
    def potcars(self) -> dict[str, Potcar]:
        """By species, in POSCAR's order."""
        numbers = [*(self.substrate.numbers if self.substrate else ()), *self.system.numbers]
        names = [name for _, name in sorted({*zip(numbers, self._species(numbers), strict=True)})]
        variants = {name: self.options.variants.get(name, recommended(name)) for name in names}
        return find_potcars(self._root, variants)

    @cached_property
    def _electrostatics(self) -> dict[str, Any]:
        if self.substrate:
            return slab_tags(self.substrate)
        return ION_TAGS if self.system.charge else {}

    @cached_property
    def tags(self) -> dict[str, Any]:
        """Those that are lists by species are mappings here."""
        own = species.by_element(incar.normal(self.options.incar), [*self.potcars])
        tags = incar.merged((p.cutoff for p in self.potcars.values()), self._electrostatics | own)
        if tags.get("LSORBIT") or tags.get("LNONCOLLINEAR"):
            return {"GGA_COMPAT": False} | tags | {"ISPIN": None}  # VASP ignores it, and echoes 1
        return tags

    @property
    def noncollinear(self) -> bool:
        return bool(self.tags.get("LSORBIT") or self.tags.get("LNONCOLLINEAR"))

    def physical_options(self) -> dict[str, Any]:
        tags = incar.physical(species.listed(self.tags, [*self.potcars]))
        options = {f"incar.{tag}": value for tag, value in tags.items()}
        for symbol, potcar in self.potcars.items():
            digest = hashlib.sha256(potcar.content).hexdigest()[:12]
            options[f"variants.{symbol}"] = f"{potcar.title} ({digest})"
        return options

    def check(self) -> None:
        known = self._species(self.substrate.numbers) if self.substrate else []
        program.require_elements("options.variants", self.options.variants, self.numbers, known)
        program.require_elements("options.moments", self.options.moments, self.numbers)
        incar.check_overrides(self.options.incar, self.options.new_tags)
        self.programs()
        self._kernel()
        for name, shell in (self.tags.get("LDAUL") or {}).items():
            if shell == 3 and (potcar := self.potcars[name]).hides_f_shell:
                raise LuciolaError(
                    f"target.options.incar.LDAUU.{name}: the POTCAR {potcar.title} has the f shell "
                    f"in its core, where no U acts; set target.options.variants: {{{name}: {name}}}"
                )
        if not self.noncollinear:
            self._require_collinear_substrate()
        if self.system.spin is not None:
            self._check_spin(self.system.spin)

    def _check_spin(self, spin: int) -> None:
        if self.noncollinear:
            raise LuciolaError(
                "system.spin: a non-collinear calculation has no fixed spin; leave it out, and "
                "choose the start with target.options.moments"
            )
        if self.tags["ISPIN"] != 2 and spin:
            raise LuciolaError("system.spin: unpaired electrons need target.options.incar.ISPIN 2")
        for formula in self.system.formulas:
            numbers = [*(self.substrate.numbers if self.substrate else ()), *numbers_of(formula)]
            electrons = self._electrons(self._species(numbers))
            if abs(electrons - round(electrons)) < 0.01 and (round(electrons) - spin) % 2:
                raise LuciolaError(
                    f"system.spin: {spin} is impossible with the {electrons:g} valence electrons "
                    f"of the POTCARs of {formula}. Where f electrons are in the core, choose "
                    "another POTCAR with target.options.variants"
                )

    def _electrons(self, names: Sequence[str]) -> float:
        return sum(self.potcars[name].valence for name in names) - self.system.charge

    def for_reference(self, frame: Frame) -> Self:
        tags, corrections = dict(self.tags), self._electrostatics
        twin = super().for_reference(frame)
        if twin.system.spin is not None and not self.noncollinear:
            tags["ISPIN"] = 2
        if not twin.substrate:
            tags |= dict.fromkeys(corrections)
        if frame.purpose == ATOM:
            width = min(tags["SIGMA"] or 1, program.ATOM_SMEARING)
            tags |= {"ISMEAR": 0, "SIGMA": width, "ISYM": 0}
            if (potcar := self.potcars[chemical_symbols[frame.numbers[0]]]).hides_f_shell:
                twin.system = twin.system.model_copy(update={"spin": round(potcar.valence) % 2})
        twin.tags = tags
        return twin

    def programs(self) -> list[list[str]]:
        return [self._command()]

    def _command(self) -> list[str]:
        # The gamma-only build can do neither k-points nor spin-orbit coupling.
        gamma = self.mesh == (1, 1, 1) and not self.noncollinear and self.options.gamma_command
        words = self._words("gamma_command" if gamma else "command")
        if self.noncollinear:
            return [re.sub(r"(vasp[^/]*)_(?:std|gam)(?=[^/]*$)", r"\1_ncl", word) for word in words]
        return words

    def _kernel(self) -> Path | None:
        if not self.tags.get("LUSE_VDW"):
            return None
        if given := self.options.vdw_kernel:
            path = potcar_root(given, self.settings.target.base_directory).absolute()
            if not (path := path / KERNEL if path.is_dir() else path).is_file():
                raise LuciolaError(f"target.options.vdw_kernel: there is no file {path}")
            return path
        if self.tags.get("IVDW_NL") == 2:  # rVV10 has another kernel, which is quickly computed
            return None
        folders = filter(None, [os.environ.get("ASE_VASP_VDW"), self._root, self._root.parent])
        return next(filter(Path.is_file, (Path(f, KERNEL).absolute() for f in folders)), None)

    def _magnetism(self, frame: Frame, order: Array) -> dict[str, Any]:
        given = {name: 1.0 for name, potcar in self.potcars.items() if potcar.hides_f_shell}
        spin, given = self.system.spin, given | self.options.moments
        moments = starting_moments(frame.numbers, given, self.substrate, spin)[order].round(6) + 0.0
        if self.noncollinear:
            vectors = moments if moments.ndim == 2 else np.outer(moments, [0, 0, 1]) + 0.0
            return {"MAGMOM": vectors.tolist()}
        return {"MAGMOM": moments.tolist(), "NUPDOWN": spin} if self.tags["ISPIN"] == 2 else {}

    def inputs(self, run: Run) -> Inputs:
        frame, names = run.frame, self._species(run.frame.numbers)
        order = np.argsort([[*self.potcars].index(name) for name in names], kind="stable")
        names = [names[index] for index in order]
        # A verification's next step starts from this one's orbitals.
        tags: dict[str, Any] = {"LWAVE": frame.purpose in (VERIFY, PROBE)}
        tags |= {"IBRION": 2, "EDIFFG": -self.settings.verification.fmax}
        tags |= {"LMAXMIX": species.mixed_shells(self.tags)}
        tags |= species.listed(self.tags, [*dict.fromkeys(names)])
        tags |= {"NSW": run.steps} if run.steps > 1 else {"NSW": 0, "IBRION": -1, "EDIFFG": None}
        tags |= self._magnetism(frame, order)
        if self.system.charge:
            tags["NELECT"] = self._electrons(names)
        remedies = {}
        if run.previous and (run.previous / REMEDIES).exists():
            remedies = json.loads((run.previous / REMEDIES).read_bytes())
        if run.previous and run.mending:
            remedies |= remedy(run.previous)
        tags |= remedies
        positions, cell = frame.positions, frame.cell
        if self.substrate:
            cell = right_handed(self.substrate)
        elif self.crystal is None:
            positions, cell = boxed(positions, self.box, uneven=frame.purpose == ATOM)
        return Inputs(
            order,
            names,
            positions[order],
            cell,
            None if frame.fixed is None else frame.fixed[order],
            self.mesh,
            {tag: value for tag, value in tags.items() if value is not None},
            [self.potcars[name] for name in dict.fromkeys(names)],
            remedies,
            self._kernel(),
        )

    def write_inputs(self, run: Run) -> None:
        self.inputs(run).write(run.workdir)

    def label(self, run: Run) -> list[Frame]:
        inputs = self.inputs(run)
        inputs.write(run.workdir)
        if run.previous and (run.previous / "WAVECAR").exists():
            (run.previous / "WAVECAR").rename(run.workdir / "WAVECAR")
        status = program.execute(self._command(), run.workdir)
        frames = self._read(run, inputs) or [replace(run.frame, error="VASP wrote no result")]
        if frames[-1].error:
            (run.workdir / "WAVECAR").unlink(missing_ok=True)
        if frames[-1].error and status:
            said = program.last_words(run.workdir / program.STDOUT, run.workdir / program.STDERR)
            frames[-1] = replace(frames[-1], error=f"{frames[-1].error} (exit {status}): {said}")
        return frames

    def recover(self, run: Run) -> list[Frame]:
        return self._read(run, self.inputs(replace(run, mending=False)))

    def can_mend(self, workdir: Path) -> bool:
        return bool(remedy(workdir))

    def scratch_files(self) -> list[str]:
        kept = {"WAVECAR": self.tags.get("LWAVE"), "CHGCAR": self.tags.get("LCHARG")}
        names = ["WAVECAR", "CHGCAR", "CHG", "POTCAR", "vaspwave.h5", "WAVEDER", "TMPCAR"]
        return [name for name in names if not kept.get(name)]

    def _read(self, run: Run, inputs: Inputs) -> list[Frame]:
        """The ionic steps, in the request's atom order and coordinates."""
        outputs = []
        for name in ("vasprun.xml", "OUTCAR"):
            with suppress(LuciolaError):
                outputs.append(read_vasp(run.workdir / name))
        if not outputs:
            return []
        # vasprun.xml has more digits, but after a kill OUTCAR may hold a step more.
        output = max(outputs, key=lambda o: sum(math.isfinite(step.energy) for step in o.frames))
        moments = {step.step: step.moment for step in outputs[-1].frames}
        refusal, frames = _mismatch(inputs, output, run.workdir), []
        if lacks_bands(run.workdir):
            refusal = refusal or "VASP warns that it had too few bands"
        back = np.argsort(inputs.order)
        for step in output.frames:
            moved = np.linalg.solve(inputs.cell.T, (step.positions - inputs.positions).T).T
            moved = (moved - moved.round()) @ inputs.cell  # VASP wraps atoms into the cell
            if inputs.fixed is not None:
                moved[inputs.fixed] = 0  # and rounds them
            frames.append(
                replace(
                    run.frame,
                    positions=run.frame.positions + (moved[back] if step.step else 0),
                    energy=step.energy,
                    forces=None if step.forces is None else step.forces[back],
                    moment=moments.get(step.step, step.moment),
                    error=refusal or step.error,
                )
            )
        if not output.finished:
            whole = frames[:-1] if frames and frames[-1].forces is None else frames
            return [*whole, replace(run.frame, error=CUT_SHORT)][: max(run.steps, len(whole))]
        return frames


def _mismatch(inputs: Inputs, output: VaspRun, workdir: Path) -> str:
    """How the calculation that ran differs from the one that was asked for, if it does."""
    from pymatgen.io.vasp.inputs import Incar, Kpoints

    asked = incar.physical(Incar.from_str(str(Incar(inputs.tags))))
    used = incar.physical(Incar.from_file(workdir / "INCAR"))
    used |= {t: output.parameters[t] for t in _ECHOED if t in asked and t in output.parameters}
    asked["KPOINTS"], used["KPOINTS"] = inputs.mesh, Kpoints.from_file(workdir / "KPOINTS").kpts[0]
    for tag in sorted(asked.keys() | used.keys()):
        a, b = asked.get(tag), used.get(tag)
        # OUTCAR rounds to one or two decimals.
        numeric = isinstance(a, int | float) and isinstance(b, int | float)
        if a != b and not (numeric and any(round(a, places) == b for places in (2, 4))):  # type: ignore[arg-type]
            return f"refused: {tag} was {b}, not the requested {a}"
    for first in output.frames[:1]:
        if not np.allclose(first.cell, inputs.cell, atol=1e-3):
            return "refused: the cell is not the requested one"
        shift = np.linalg.solve(inputs.cell.T, (first.positions - inputs.positions).T)
        if np.abs(shift - shift.round()).max() > 1e-4:
            return "refused: the positions are not the requested ones"
    return ""
