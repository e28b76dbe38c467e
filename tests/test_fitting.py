"""`luciola fit`, `predict` and `barcode`, and `luciola.Calculator`."""

import json
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.calculator import PropertyNotImplementedError
from ase.optimize import BFGS
from matplotlib.image import imread

import luciola
from helpers import EIGHT, cluster_of, emt_label, emt_relaxed, labels_of
from luciola.cli import main
from luciola.errors import LuciolaError
from luciola.store.extxyz import write_extxyz


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    labels = labels_of(cluster_of("Cu4Ag2"), 20, 0) + labels_of(cluster_of("Cu5Ag3"), 20, 0)
    write_extxyz(folder / "data.extxyz", labels)
    for model in ("gnn", "topology", "coulomb"):
        assert cli("fit", folder / "data.extxyz", "--model", model, "-o", folder / model) == 0
    return folder


def cli(*words):
    return main([*map(str, words)])


def test_fit_reports_held_out_errors_and_plots_them(folder):
    errors = json.loads((folder / "gnn.errors.json").read_text())
    assert [*errors["energy (eV)"]] == ["MAE", "MSE", "RMSE", "R2", "PCC"]
    assert 1e-4 < errors["energy (eV)"]["RMSE"] < 0.1 and errors["forces (eV/Å)"]["PCC"] > 0.99
    assert "forces (eV/Å)" not in json.loads((folder / "coulomb.errors.json").read_text())
    assert imread(folder / "gnn.parity.png").std() > 0.05 and not [*folder.glob("*.partial")]


@pytest.mark.parametrize("model", ["gnn", "topology", "coulomb"])
def test_predictions_keep_the_order_and_match_the_calculator_in_any_box(folder, tmp_path, model):
    labels = [labels_of(cluster_of(f), 1, 5)[0] for f in ("Cu5Ag3", "Cu4Ag2", "Cu5Ag3")]
    images = [label.to_atoms()[::-1] for label in labels]
    images[2].cell, images[2].pbc = [17] * 3, True
    images[2].wrap()
    ase.io.write(tmp_path / "in.extxyz", images)
    assert (
        cli("predict", folder / model, tmp_path / "in.extxyz", "-o", tmp_path / "out.extxyz") == 0
    )
    results = ase.io.read(tmp_path / "out.extxyz", ":")
    energies = [atoms.get_potential_energy() for atoms in results]
    assert [len(atoms) for atoms in results] == [8, 6, 8]
    assert energies[2] == pytest.approx(energies[0], abs=1e-5)
    images[2].calc = luciola.Calculator(folder / model)
    assert images[2].get_potential_energy() == pytest.approx(energies[2], abs=1e-5)
    if model == "gnn":
        assert results[1].get_forces() == pytest.approx(labels[1].forces[::-1], abs=0.3)
    else:
        with pytest.raises(PropertyNotImplementedError):
            images[2].get_forces()


def test_the_calculator_relaxes_a_cluster_close_to_the_targets_minimum(folder):
    atoms = labels_of(cluster_of("Cu4Ag2"), 1, 9)[0].to_atoms()
    atoms.calc = luciola.Calculator(str(folder / "gnn"))
    assert BFGS(atoms, logfile=None).run(0.01, 200)
    ours, true = atoms.positions, emt_relaxed(atoms.numbers, atoms.positions)
    assert emt_label(atoms.numbers, ours).energy < emt_label(atoms.numbers, true).energy + 0.1
    assert np.isfinite(luciola.Calculator(folder / "gnn").get_potential_energy(Atoms("Cu")))


@pytest.mark.parametrize(
    ("model", "formula", "slab", "message"),
    [
        ("gnn", "Au6", None, "knows Cu, Ag, not Au"),
        ("topology", "Au6", None, "knows Cu, Ag, not Au"),
        ("coulomb", "Cu7", None, "clusters of 6, 8 atoms, not of 7"),
        ("topology", "Ag", EIGHT, "for free clusters"),
    ],
)
def test_what_a_model_cannot_handle_is_named(folder, model, formula, slab, message):
    atoms = labels_of(cluster_of(formula, slab), 1, 0)[0].to_atoms()
    with pytest.raises(LuciolaError, match=message):
        luciola.Calculator(folder / model).get_potential_energy(atoms)


def test_mistakes_are_named_and_nothing_is_overwritten(folder, tmp_path, capsys):
    data, labels = folder / "data.extxyz", labels_of(cluster_of("Cu4"), 6, 0)
    write_extxyz(tmp_path / "other.extxyz", [replace(f, theory='{"xc": "LDA"}') for f in labels])
    write_extxyz(tmp_path / "one.extxyz", labels[:1] * 9)
    (tmp_path / "cut.xyz").write_text(data.read_text()[:-200])
    out, before = tmp_path / "out.extxyz", data.read_bytes()
    for words, message in [
        (["fit", data, tmp_path / "other.extxyz", "-o", out], "different levels of theory"),
        (["fit", tmp_path / "one.extxyz", "-o", out], "too few distinct structures"),
        (["fit", data, "-o", data], "is one of the inputs"),
        (["fit", data, "--model", "gn", "-o", out], "did you mean `gnn`"),
        (["fit", data, "--set", "topology.resolutoin=5", "-o", out], "`resolution`"),
        (["fit", data, "--set", "epochs", "-o", out], "as key=value"),
        (["predict", data, data, "-o", out], "cannot read"),
        (["predict", folder / "gnn", tmp_path / "cut.xyz", "-o", out], "frame 40"),
    ]:
        assert cli(*words) == 1 and message in capsys.readouterr().err
    assert not out.exists() and data.read_bytes() == before
    assert (
        cli(
            "fit", data, tmp_path / "other.extxyz", "--same-theory", "--model", "coulomb", "-o", out
        )
        == 0
    )


def test_a_barcode_plot(folder, tmp_path):
    assert cli("barcode", folder / "data.extxyz", "-o", tmp_path / "bars.png") == 0
    assert imread(tmp_path / "bars.png").std() > 0.05
