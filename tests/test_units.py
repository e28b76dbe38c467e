"""Units are stated by a file or by its user, and are never guessed."""

import pytest
from ase.units import Bohr, Hartree, Rydberg, kcal, mol

from field_cases import FIELD, assert_as_expected, read_text, text_of
from helpers import campaign_in, small_config
from luciola.cli import main
from luciola.errors import LuciolaError
from luciola.store.extxyz import write_extxyz
from luciola.store.readers.dataset import read_dataset
from luciola.store.readers.labels import Keys

CREST = FIELD / "hartree-comment/crest_conformers.xyz"
EXTENDED = "Properties=species:S:1:pos:R:3"


def dimer(comment):
    return f"2\n{comment}\nCu 0 0 0\nAg 0 0 2.5\n"


def test_a_bare_energy_needs_its_unit_in_a_command(tmp_path, capsys):
    words = ["convert", str(CREST), "-o", str(tmp_path / "out.extxyz")]
    assert main(words) == 1 and "give --energy-unit, or energy_unit" in capsys.readouterr().err
    assert main([*words, "--energy-unit", "Hartree"]) == 0
    assert_as_expected(
        read_dataset([tmp_path / "out.extxyz"]).frames, "hartree-comment", forces=False
    )
    with pytest.raises(SystemExit):
        main([*words, "--energy-unit", "kcal"])
    assert "'kcal' is no unit of energy; use eV" in capsys.readouterr().err


def test_a_bare_energy_needs_its_unit_in_a_campaign(tmp_path, capsys):
    def config(**entry):
        return small_config(tmp_path, "Cu4", data=[{"path": str(CREST), **entry}])

    frames = campaign_in(tmp_path, config(energy_unit="hartree")).givens.data
    assert_as_expected(frames, "hartree-comment", forces=False)
    with pytest.raises(LuciolaError, match="energy_unit: 'Ht' is no unit"):
        campaign_in(tmp_path, config(energy_unit="Ht"))
    (path := tmp_path / "config.yaml").write_text(
        "system: {formula: Cu4}\ntarget: {calculator: emt}"
    )
    words = ["check", str(path), "-d", str(tmp_path / "out"), "--data", str(CREST)]
    assert main(words) == 1 and "states no unit" in capsys.readouterr().err
    assert main([*words, "--energy-unit", "hartree"]) == 0


@pytest.mark.parametrize(
    "comment",
    [
        "-1.5",
        "E = -0.15D1",
        "energy=-1.5 step=3",
        " energy: -1.5 gnorm: 0.1 xtb: 6.7.1 (edcfbbe)",
        "Coordinates from ORCA-job input E -1.5",
        "i = 1, time = 0.5, E = -1.5",
    ],
)
@pytest.mark.parametrize("name", ["a.xyz", "xtbopt.log"])
def test_plain_xyz_has_no_unit_of_its_own(tmp_path, comment, name):
    with pytest.raises(LuciolaError, match="its energy states no unit"):
        read_text(tmp_path, dimer(comment), name)
    (frame,) = read_text(tmp_path, dimer(comment), name, energy_unit="Ry").frames
    assert frame.energy == -1.5 * Rydberg
    assert len(read_dataset([tmp_path / name], None).frames) == 1


@pytest.mark.parametrize(
    ("comment", "size"),
    [
        ("-1.5 eV", 1),
        ("Energy: -1.5 a.u.", Hartree),
        ("-1.5 (Eh)", Hartree),
        ("energy=-1.5 Ha step=1", Hartree),
        ('energy="-1.5 kcal/mol"', kcal / mol),
        ("E(Ry)=-1.5", Rydberg),
        (f"{EXTENDED} energy_hartree=-1.5", Hartree),
        (f"{EXTENDED} REF_energy=-1.5 energy_units=meV", 1e-3),
        (f'{EXTENDED} energy=-1.5 units="Hartree, Angstrom"', Hartree),
        (f"{EXTENDED} energy=-1.5 units=eV formula_units=4 dipole_unit=au", 1),
    ],
)
@pytest.mark.parametrize("given", [None, "kJ/mol"])
def test_a_stated_unit_is_converted_and_outranks_the_users(tmp_path, comment, size, given):
    (frame,) = read_text(tmp_path, dimer(comment), "a.xyz", energy_unit=given).frames
    assert frame.energy == pytest.approx(-1.5 * size)


@pytest.mark.parametrize("name", ["frame.extxyz", "other.extxyz"])
def test_the_unit_of_the_stress_does_not_matter(name):
    case = "stress-unit-rejects-frame"
    assert_as_expected(read_dataset([FIELD / case / name]).frames, case)


def test_the_unit_of_forces_does_not_follow_from_that_of_the_energy(tmp_path):
    text = text_of("stress-unit-rejects-frame/other.extxyz").replace("force-unit", "note")
    with pytest.raises(LuciolaError, match="its forces state no unit; give --forces-unit"):
        read_text(tmp_path, text, "a.xyz")
    frames = read_text(tmp_path, text, "a.xyz", forces_unit="Ha/Bohr").frames
    assert_as_expected(frames, "stress-unit-rejects-frame")


def test_a_stated_unit_of_length_is_converted_in_seeds_too(tmp_path):
    (tmp_path / "a.xyz").write_text(dimer("length_unit=bohr"))
    assert read_dataset([tmp_path / "a.xyz"], None).frames[0].positions[1, 2] == 2.5 * Bohr


def test_luciolas_own_files_are_in_ev_whatever_is_said_of_the_others(tmp_path):
    keys = Keys(energy_unit="hartree")
    write_extxyz(tmp_path / "own.extxyz", read_dataset([CREST], keys).frames)
    frames = read_dataset([tmp_path / "own.extxyz", CREST], keys).frames
    assert_as_expected(frames, "hartree-comment", steps=[0, 1] * 2, forces=False)


def test_one_reason_in_many_files_is_given_briefly(tmp_path):
    for index in range(30):
        (tmp_path / f"{index}.xyz").write_text(dimer("-1.5"))
    with pytest.raises(LuciolaError, match=r"(?s)30 frames rejected.*likewise in 25 more files"):
        read_dataset([tmp_path])
