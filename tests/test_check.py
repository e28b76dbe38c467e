import pytest
import yaml

from luciola.cli import main
from vasp_site import events, vasp_config


def check(folder, *more, options=None, **rules):
    (folder / "config.yaml").write_text(yaml.dump(vasp_config(folder, options=options)))
    (folder / "profile").mkdir(exist_ok=True)
    (folder / "profile/config.yaml").write_text(yaml.dump({"set-resources": rules}))
    words = [folder / "config.yaml", "-d", folder / "out", "--profile", folder / "profile", *more]
    return main(["check", *map(str, words)])


@pytest.mark.parametrize(
    ("options", "rules", "message"),
    [
        ({"gamma_command": "vasp_nowhere"}, {}, "label: cannot find `vasp_nowhere`"),
        ({}, {"label": {"setup": "no_such_tool load vasp"}}, "label: `setup` failed"),
        ({}, {"label": {"tasks": 8}}, "several tasks need a launcher"),
        ({}, {"label": {"mpi": "srun", "tasks": 1}}, "above 1"),
        ({}, {"search": {"mpi": "no_mpirun", "tasks": 2}}, "search: cannot find `no_mpirun`"),
        ({}, {"train": {"mpi": "srun", "tasks": 2}}, "train: runs as one process"),
        (
            {"gamma_command": "mpirun vasp_gam"},
            {"label": {"mpi": "srun", "tasks": 2}},
            "remove the launcher",
        ),
        ({}, {"labels": {}}, "did you mean `label`"),
    ],
)
def test_a_problem_of_the_site_is_named(tmp_path, capsys, options, rules, message):
    assert check(tmp_path, options=options, **rules) == 1
    assert message in capsys.readouterr().err


def test_the_executable_may_come_from_the_setup_line(tmp_path):
    (tmp_path / "vasp_gam").touch(0o755)
    setup = {"setup": f"export PATH={tmp_path}:$PATH"}
    assert check(tmp_path, options={"gamma_command": "vasp_gam"}, label=setup) == 0


def test_the_first_inputs_can_be_looked_at_without_running_anything(tmp_path, capsys):
    assert check(tmp_path, "--write-inputs", tmp_path / "look") == 0
    assert {p.name for p in (tmp_path / "look").iterdir()} == {
        "INCAR",
        "POSCAR",
        "KPOINTS",
        "POTCAR",
    }
    assert "variants.Cu: PAW_PBE Cu" in capsys.readouterr().out
    assert not events(tmp_path, "begin") and not (tmp_path / "out").exists()
    assert check(tmp_path, "--write-inputs", tmp_path / "look") == 1
