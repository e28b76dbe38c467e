import shutil
import sys

import pytest
import yaml

from luciola.cli import main
from luciola.errors import LuciolaError
from luciola.launcher.profiles import Profile
from running import run
from vasp_site import events, vasp_config


def check(folder, *more, options=None, profile=None, **rules):
    (folder / "config.yaml").write_text(yaml.dump(vasp_config(folder, options=options)))
    (folder / "profile").mkdir(exist_ok=True)
    (folder / "profile/config.yaml").write_text(
        yaml.dump({"set-resources": rules or None} | (profile or {}))
    )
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
        ({}, {"labels": {"runtime": 5}}, "did you mean `label`"),
        ({}, {"label": {"mpi": True, "tasks": 2}}, "label: cannot read `mpi`"),
        ({}, {"label": {"mpi": "srun", "tasks": "many"}}, "label: `tasks` needs a whole number"),
        ({}, {"label": {"runtime": "60 * attempts"}}, "label: cannot work out `runtime`"),
        ({}, {"train": {"mem_mb": "4G"}}, "train: cannot work out `mem_mb`"),
    ],
)
def test_a_problem_of_the_site_is_named(tmp_path, capsys, options, rules, message):
    assert check(tmp_path, options=options, **rules) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ({"executor": "lsf"}, "the executor `lsf` is not installed"),
        ({"executor": "touch"}, "cannot run a campaign"),
        ({"executor": "slurm"}, "`sbatch` is not installed here"),
        ({"cluster": "sbatch"}, "unrecognized arguments: --cluster"),
        ({"latency-wait": "long"}, "--latency-wait"),
        ({"set-threads": {"label": "many"}}, "`set-threads` needs a whole number"),
        ({"set-resources": {"runtime": 60}}, "Snakemake refuses"),
        ({"sdm": "conda"}, "need `conda`"),
        ({"use-conda": True}, "need `conda`"),
    ],
)
def test_a_profile_that_cannot_start_is_not_ready(tmp_path, capsys, monkeypatch, profile, message):
    (tmp_path / "bin").mkdir()
    for program in ("bash", "which"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert check(tmp_path, profile=profile) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("profile", "given", "added"),
    [
        ({}, [], ["--cores=all"]),
        ({}, ["-j2"], []),
        ({"cores": 2}, [], []),
        ({"executor": "slurm", "cores": 2}, [], ["--jobs=20"]),
    ],
)
def test_a_limit_that_snakemake_insists_on_is_supplied(tmp_path, profile, given, added):
    (tmp_path / "config.yaml").write_text(yaml.dump(profile))
    assert Profile.find(str(tmp_path), given).missing_limits == added


@pytest.mark.parametrize(
    ("text", "given", "slurm", "conda"),
    [
        ("executor: $QUEUE", [], True, False),
        ("cores: 1", ["-e", "slurm", "--software-dep", "conda"], True, True),
        ("__use_yte__: true\nsdm: ?'con' + 'da'", [], False, True),
        ("use-conda: false", ["--config", "name=anaconda"], False, False),
    ],
)
def test_a_profile_means_what_it_does_to_snakemake(
    tmp_path, monkeypatch, text, given, slurm, conda
):
    monkeypatch.setenv("QUEUE", "slurm")
    (tmp_path / "config.yaml").write_text(text)
    profile = Profile.find(str(tmp_path), given)
    assert (profile.uses_slurm, profile.uses_conda) == (slurm, conda)


def test_a_profile_may_not_repeat_a_key(tmp_path):
    (tmp_path / "config.yaml").write_text("cores: 1\ncores: 2")
    with pytest.raises(LuciolaError, match="`cores` is given twice"):
        Profile.find(str(tmp_path))


def test_the_shipped_local_profile_needs_no_snakemake():
    code = "import sys; from luciola.launcher import preflight, run; run.Profile.find('local')"
    run([sys.executable, "-c", code + "; assert 'snakemake' not in sys.modules"])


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
