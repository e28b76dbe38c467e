"""Input past a limit is refused in a few words, before it is expanded or read."""

import gzip

import ase.io
import pytest
from ase.build import bulk

from helpers import campaign_in, cluster_of, labels_of
from luciola.cli import main
from luciola.errors import LuciolaError
from luciola.settings import parse_settings
from luciola.store.extxyz import write_extxyz
from luciola.store.frames import write_frames
from luciola.store.readers.dataset import holds_more

HEAD = "system: {formula: Cu5}\ntarget:\n  calculator: emt\n  options:\n"


def ninefold(form):
    levels = (f"    a{i + 1}: &a{i + 1} " + form % ", ".join([f"*a{i}"] * 9) for i in range(10))
    return HEAD + "    a0: &a0 {x: 1}\n" + "\n".join(levels)


def system(text):
    return f"target: {{calculator: emt}}\nsystem: {text}"


CONFIGS = {
    "aliases": ninefold("[%s]"),
    "merges": ninefold("{<<: [%s]}"),
    "cycle": HEAD + "    a: &a [*a]",
    "deep": HEAD + "    a: " + "[" * 5000 + "]" * 5000,
    "long": HEAD + "#" * 2_000_000,
    "many": HEAD + "    a: [" + "1," * 400_000 + "]",
    "secrets": HEAD + "".join(f"    key_{n}: value{n}\n" for n in range(3000)),
    "digits": HEAD + "    a: " + "9" * 5000,
    "brackets": system("{formula: " + "(" * 5000 + "Cu2" + ")" * 5000 + "}"),
    "ranges": system("{atoms: 2, formula: '" + "Cu0-400Ag0-400," * 1000 + "'}"),
    "supercell": system(
        "{formula: Cu2, substrate: {element: Cu, facet: 111,"
        " supercell: [[100001, 100000], [100000, 99999]]}}"
    ),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_past_a_limit(tmp_path, capsys, name):
    (tmp_path / "config.yaml").write_text(CONFIGS[name])
    assert main(["check", str(tmp_path / "config.yaml")]) == 1
    assert "limit" in (message := capsys.readouterr().err) and len(message) < 1000


def test_a_profile_and_a_mapping_have_the_same_limits(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text(HEAD)
    (tmp_path / "config.yaml").write_text(CONFIGS["aliases"])
    assert main(["check", str(tmp_path / "mine.yaml"), "--profile", str(tmp_path)]) == 1
    assert "limit" in capsys.readouterr().err
    value = [1]
    for _ in range(10):
        value = [value] * 9
    with pytest.raises(LuciolaError, match="limit"):
        parse_settings({"target": {"options": {"a": value}}})


def test_thousands_of_mistakes_make_a_short_message():
    with pytest.raises(LuciolaError, match=r"and 4982 more$"):
        parse_settings({f"key{number}": 1 for number in range(5000)})


def test_thousands_of_data_files_are_within_the_limits():
    data = [f"/scratch/project/clusters/run-{number}/OUTCAR" for number in range(10_000)]
    config = {"system": {"formula": "Cu5"}, "target": {"calculator": "emt"}, "data": data}
    assert len(parse_settings(parse_settings(config).model_dump(mode="json")).data) == 10_000


@pytest.mark.parametrize("name", ["a.xyz", "a.xyz.gz", "a.h5", "a.db", "a.traj"])
def test_frames_are_counted_without_being_read(tmp_path, name):
    frames = labels_of(cluster_of("Cu3"), 5, 0)
    frames += labels_of(cluster_of("Cu2Au"), 2, 0) * (name != "a.traj")
    write_extxyz(tmp_path / "a.xyz", frames)
    write_frames(tmp_path / "a.h5", frames)
    (tmp_path / "a.xyz.gz").write_bytes(gzip.compress((tmp_path / "a.xyz").read_bytes()))
    for other in ("a.db", "a.traj"):
        ase.io.write(tmp_path / other, [frame.to_atoms() for frame in frames])
    for elements, count in ((set(), len(frames)), ({29}, 5)):
        assert holds_more([tmp_path / name], count - 1, elements)
        assert not holds_more([tmp_path / name], count, elements)


def test_too_many_labels_or_seeds_are_refused_unread(tmp_path, monkeypatch, capsys):
    (path := tmp_path / "a.xyz").write_text("2\n-1.0\nCu 0 0 0\nCu 0 0 2.3\n" * 100_001)
    monkeypatch.setattr("luciola.store.readers.dataset.read_xyz", None)
    assert main(["fit", str(path), "-o", str(tmp_path / "model.h5")]) == 1
    assert "up to 100,000 labels" in capsys.readouterr().err
    config = {"system": {"formula": "Cu2"}, "target": {"calculator": "emt"}}
    for key, message in (("data", "100,000 labels"), ("seeds", "limit of 1000")):
        with pytest.raises(LuciolaError, match=message):
            _ = campaign_in(tmp_path, config | {key: "a.xyz"}).givens


@pytest.mark.parametrize("name", ["big.xyz", "big.cif", "POSCAR"])
def test_a_structure_of_too_many_atoms_is_refused_unread(tmp_path, monkeypatch, capsys, name):
    bulk("Cu", cubic=True).repeat((10, 10, 3)).write(tmp_path / name)
    for reader in ("ase.io.read", "ase.io.iread", "luciola.store.readers.xyz._frame"):
        monkeypatch.setattr(reader, None)
    config = {"system": {"formula": "Cu2", "substrate": name}, "target": {"calculator": "emt"}}
    with pytest.raises(LuciolaError, match="has 1200 atoms"):
        _ = campaign_in(tmp_path, config).support
    assert main(["barcode", str(tmp_path / name), "-o", str(tmp_path / "a.png")]) == 1
    assert "1200 atoms, and the limit is 1000" in capsys.readouterr().err
