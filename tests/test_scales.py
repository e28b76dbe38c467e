"""Isolated atoms among labels, and labels with another zero of energy."""

import json
from dataclasses import replace

import numpy as np
import pytest

from field_cases import FIELD
from helpers import campaign_in, small_config
from luciola.cli import main
from luciola.errors import LuciolaError
from luciola.store.readers.dataset import read_dataset
from luciola.store.scales import on_another_scale
from luciola.structures.frame import Frame
from luciola.studies.fitting import _sides
from luciola.surrogates.gnn.training import split

ALLOYS = FIELD / "fit-holds-out-isolated-atoms/data.extxyz"
COPPER = FIELD / "atoms-on-another-scale/data.extxyz"
FRAMES = read_dataset([ALLOYS]).frames


def test_isolated_atoms_stay_in_training(tmp_path):
    for seed in range(10):
        training, testing = _sides(FRAMES, np.random.default_rng(seed))
        assert training[:3].all() and testing.any() and not testing[:3].any()
    assert main(["fit", str(ALLOYS), "-o", str(tmp_path / "model"), "--seed", "0"]) == 0
    errors = json.loads((tmp_path / "model.errors.json").read_text())
    assert errors["energy (eV/atom)"]["MAE"] < 0.004


def test_a_network_does_not_validate_on_isolated_atoms():
    named = [replace(frame, relaxation=str(n)) for n in range(40) for frame in FRAMES[2:4]]
    assert {len(frame.numbers) for frame in split(named)[1]} == {3}


def test_an_atom_on_another_scale_is_named(tmp_path, capsys):
    assert main(["fit", str(COPPER), "-o", str(tmp_path / "model")]) == 1
    message = "data.extxyz, frame 1: the isolated atom Cu has -44634.18 eV per atom"
    assert message in capsys.readouterr().err and not [*tmp_path.iterdir()]
    for same in (False, True):
        config = small_config(tmp_path, "Cu4", data=[{"path": str(COPPER), "same_theory": same}])
        with pytest.raises(LuciolaError, match=message):
            _ = campaign_in(tmp_path, config).givens.data


@pytest.mark.parametrize(
    ("shifts", "named"),
    [
        ({1: 300}, [1]),
        ({7: -20, 12: -20}, [7, 12]),
        ({0: -6, 1: -6, 2: -6}, [0, 1, 2]),
        ({7: 3}, []),
    ],
)
def test_only_the_odd_frames_are_named(shifts, named):
    frames = [
        replace(f, energy=f.energy + shifts.get(index, 0) * len(f.numbers) - 1e3 * f.numbers.sum())
        for index, f in enumerate(FRAMES)
    ]
    lines = on_another_scale(frames, str).splitlines()[1:]
    assert [int(line.partition(":")[0]) for line in lines] == named


def test_one_atom_is_judged_though_the_other_elements_have_none():
    alloy = next(frame for frame in FRAMES if len({*frame.numbers}) > 1)
    atom = Frame(alloy.numbers[:1], np.zeros((1, 3)), energy=-44000.0)
    assert "isolated atom" in on_another_scale([alloy, alloy, atom], str)
    assert not on_another_scale([alloy, alloy, replace(atom, energy=3.5)], str)


@pytest.mark.parametrize("forces", [None, np.array([[-300.0, 0, 0], [300, 0, 0]])])
def test_atoms_that_are_pressed_together_are_on_the_same_scale(forces):
    dimer = Frame(np.array([29, 29]), np.array([[0, 0, 0], [1.0, 0, 0]]), energy=90, forces=forces)
    assert not on_another_scale([*FRAMES, dimer], str)
