"""Real DFT. LUCIOLA_TEST_GPAW names the bin folder of an environment that has GPAW."""

import json
import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase.build import bcc100

from helpers import campaign_in, first_structures
from luciola.campaign import references
from luciola.parallel import LAUNCHER
from luciola.structures.frame import Frame
from luciola.targets.base import Run
from running import command, run, summary_of

BIN = Path(os.environ.get("LUCIOLA_TEST_GPAW", "/nowhere"))
pytestmark = pytest.mark.skipif(not BIN.exists(), reason="no GPAW; set LUCIOLA_TEST_GPAW")


def config(formula, **options):
    coarse = {"command": shlex.join([str(BIN / "gpaw"), "python"]), "h": 0.3, "box": 16}
    return {
        "system": {"formula": formula},
        "target": {"calculator": "gpaw", "options": coarse | options},
    }


def test_a_small_campaign_finds_the_sodium_dimers_bond(tmp_path):
    small = {"search": {"agents": 6, "generations": 1}, "budget": {"target_calls": 14}}
    run(
        command(tmp_path, config("Na2", spin_polarised=False) | small | {"selection": {"batch": 2}})
    )
    minimum = ase.io.read(tmp_path / "out/results/minima.extxyz", 0)
    assert minimum.info["converged"] and summary_of(tmp_path)["failed_calls"] == 0
    assert minimum.get_distance(0, 1) == pytest.approx(3.08, abs=0.15)  # experiment


def test_mpi_agrees_with_serial_and_an_odd_electron_is_polarised(tmp_path, monkeypatch):
    ion = config("Li2") | {"system": {"formula": "Li2", "charge": 1}}
    target = campaign_in(tmp_path, ion).target
    frame = Frame(np.array([3, 3]), np.array([[0, 0, 0], [0, 0, 2.8]]))

    def label(name):
        (tmp_path / name).mkdir()
        return target.label(Run(replace(frame), tmp_path / name))[0]

    serial = label("serial")
    launcher = [
        str(BIN / "mpiexec"),
        "--allow-run-as-root",
        "--oversubscribe",
        "--mca",
        "btl",
        "^tcp",
        "-n",
        "2",
    ]
    monkeypatch.setenv(LAUNCHER, shlex.join(launcher))
    parallel = label("parallel")
    assert not serial.error + parallel.error
    assert re.search(r"cores: +2", (tmp_path / "parallel/gpaw.txt").read_text())
    assert parallel.energy == pytest.approx(serial.energy, abs=1e-4)
    assert parallel.forces == pytest.approx(serial.forces, abs=1e-3)
    assert serial.moment == pytest.approx(1, abs=0.02)


def test_a_slabs_forces_are_the_slope_of_its_energy_whichever_way_it_stands(tmp_path):
    slab = bcc100("Li", (1, 1, 2), vacuum=5, periodic=True)
    slab.set_cell(slab.cell[[2, 0, 1]])
    slab.rotate("z", "x", rotate_cell=True)
    slab.write(tmp_path / "slab.vasp")
    options = config("", spin_polarised=False, box=None, kpoint_spacing=1.0, h=0.2)
    system = {"formula": "H", "substrate": "slab.vasp"}
    campaign = campaign_in(tmp_path, options | {"system": system})
    frame, labels = first_structures(campaign)[0], []
    for lift in (0, 0.04):
        (workdir := tmp_path / str(lift)).mkdir()
        positions = frame.positions + np.outer([0, 0, lift], campaign.support.normal)
        labels += campaign.target.label(Run(replace(frame, positions=positions), workdir))
    assert [label.error for label in labels] == ["", ""]
    request = json.loads((tmp_path / "0/input.json").read_text())
    assert request["keywords"]["kpts"]["size"] == [2, 2, 1]
    force = (labels[0].forces + labels[1].forces)[-1, 0] / 2
    assert abs(force) > 0.05
    assert (labels[0].energy - labels[1].energy) / 0.04 == pytest.approx(force, abs=0.05)


def test_a_slabs_gas_and_crystal_are_computed_with_its_settings(tmp_path):
    options = config("", spin_polarised=False, box=None, kpoint_spacing=0.6)
    system = {"formula": "Li0-1H1", "substrate": {"element": "Li", "facet": 100, "layers": 2}}
    campaign, labels = campaign_in(tmp_path, options | {"system": system}), {}
    for name in ("H2", "Li bulk"):
        wanted = references.requests(campaign, campaign.ledger())
        (frame,) = (each.frame for each in wanted if each.frame.parent == name)
        (tmp_path / name).mkdir()
        (labels[name],) = campaign.target.for_reference(frame).label(Run(frame, tmp_path / name))
    # GPAW's zero is the unpolarised atom.
    assert labels["Li bulk"].energy == pytest.approx(-1.85, abs=0.2)
    assert -7 < labels["H2"].energy < -5 and labels["H2"].moment == 0


def test_an_atom_that_mixing_cannot_converge_is_minimised_directly(tmp_path):
    options = config("Fe2", h=0.25, keywords={"maxiter": 3})
    atom = references.isolated_atom(26)
    target = campaign_in(tmp_path, options).target.for_reference(atom)
    target.__dict__["box"] = 8.0  # for speed
    assert "not converge" in target.label(Run(atom, tmp_path))[0].error
    assert target.can_mend(tmp_path)
    target.options.keywords.clear()
    (label,) = target.label(Run(atom, tmp_path, mending=True))
    assert label.moment == pytest.approx(4, abs=0.01)
    assert label.energy == pytest.approx(-3.4, abs=0.3)  # below the unpolarised sphere
