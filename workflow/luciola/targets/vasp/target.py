"""Runs VASP on one structure, and trusts its output only as far as it matches the request."""

import hashlib
import json
import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from ase.data import chemical_symbols

from luciola.errors import LuciolaError
from luciola.settings import Settings, parse_options
from luciola.settings.programs import VaspOptions
from luciola.store.vasp import VaspRun, read_vasp
from luciola.structures.frame import Frame
from luciola.structures.substrate import Substrate
from luciola.targets import program
from luciola.targets.base import CUT_SHORT, Run
from luciola.targets.vasp import incar
from luciola.targets.vasp.inputs import REMEDIES, Inputs, right_handed, slab_tags
from luciola.targets.vasp.potcars import Potcar, find_potcars, potcar_root, recommended
from luciola.targets.vasp.recovery import remedy

# VASP reports these as they were given. It recodes others, for which only INCAR can vouch.
_ECHOED = ("ENCUT", "ISMEAR", "SIGMA", "ISPIN", "NELECT", "NUPDOWN", "LASPH", "LHFCALC", "IVDW")


class Vasp(program.Program):
    options: VaspOptions
    relaxes = True

    def __init__(self, settings: Settings, substrate: Substrate | None) -> None:
        super().__init__(settings, substrate)
        self.options = parse_options(VaspOptions, settings)

    @cached_property
    def potcars(self) -> dict[str, Potcar]:
        symbols = dict.fromkeys(chemical_symbols[z] for z in self.numbers)
        variants = {s: self.options.variants.get(s, recommended(s)) for s in symbols}
        root = potcar_root(self.options.potcars, self.settings.target.base_directory)
        return find_potcars(root, variants)

    @cached_property
    def tags(self) -> dict[str, Any]:
        overrides = (slab_tags(self.substrate) if self.substrate else {}) | self.options.incar
        return incar.merged((potcar.cutoff for potcar in self.potcars.values()), overrides)

    @property
    def noncollinear(self) -> bool:
        return bool(self.tags.get("LSORBIT") or self.tags.get("LNONCOLLINEAR"))

    def physical_options(self) -> dict[str, Any]:
        options = {f"incar.{tag}": value for tag, value in incar.physical(self.tags).items()}
        for symbol, potcar in self.potcars.items():
            digest = hashlib.sha256(potcar.content).hexdigest()[:12]
            options[f"variants.{symbol}"] = f"{potcar.title} ({digest})"
        return options

    def check(self) -> None:
        program.require_elements("variants", self.options.variants, self.numbers)
        program.require_elements("moments", self.options.moments, self.numbers)
        incar.check_overrides(self.options.incar, self.options.new_tags)
        self.programs()
        if self.tags["ISPIN"] != 2 and self.system.spin:
            raise LuciolaError("system.spin: unpaired electrons need target.options.incar.ISPIN 2")

    def for_reference(self, frame: Frame) -> Self:
        twin = super().for_reference(frame)
        twin.tags = self.tags | ({} if twin.system.spin is None else {"ISPIN": 2})
        if self.substrate and not twin.substrate:
            twin.tags |= dict.fromkeys(slab_tags(self.substrate))
        return twin

    def programs(self) -> list[list[str]]:
        return [self._command()]

    def _command(self) -> list[str]:
        # The gamma-only build can do neither k-points nor spin-orbit coupling.
        gamma = self.mesh == (1, 1, 1) and not self.noncollinear and self.options.gamma_command
        key = "gamma_command" if gamma else "command"
        return program.words(getattr(self.options, key), self.settings.target.base_directory, key)

    def inputs(self, run: Run) -> Inputs:
        frame = run.frame
        order = np.argsort(frame.numbers, kind="stable")
        symbols = [chemical_symbols[z] for z in frame.numbers[order]]
        # A verification's next step starts from this one's orbitals.
        tags: dict[str, Any] = {"LWAVE": frame.purpose in ("verify", "probe")}
        tags |= {"IBRION": 2, "EDIFFG": -self.settings.verification.fmax} | self.tags
        tags |= {"NSW": run.steps} if run.steps > 1 else {"NSW": 0, "IBRION": -1, "EDIFFG": None}
        moments = program.starting_moments(frame.numbers[order], self.options.moments)
        if self.noncollinear:
            tags["MAGMOM"] = [[0.0, 0.0, moment] for moment in moments]
        elif tags["ISPIN"] == 2:
            tags |= {"MAGMOM": moments, "NUPDOWN": self.system.spin}
        if self.system.charge:
            tags["NELECT"] = sum(self.potcars[s].valence for s in symbols) - self.system.charge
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
            positions, cell = program.centred(positions, self.box), program.cube(self.box)
        return Inputs(
            order,
            frame.numbers[order],
            positions[order],
            cell,
            None if frame.fixed is None else frame.fixed[order],
            self.mesh,
            {tag: value for tag, value in tags.items() if value is not None},
            [self.potcars[symbol] for symbol in dict.fromkeys(symbols)],
            remedies,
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
