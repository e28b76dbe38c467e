"""The command as a new user meets it: installed, outside the checkout."""

import json
import os
import shlex
import shutil
import site
import subprocess
import sys
import venv

import pytest

from helpers import ROOT
from luciola.cli import main
from luciola.launcher.starter import templates
from luciola.settings import load_settings
from running import run

QUICK = (
    "search: {agents: 6, generations: 1}\nverification: {isomers: 0}\nlandscape: {structures: 0}"
)


def installed(folder, source):
    """A new environment that borrows this one's packages, but not its editable Luciola."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    pip = [folder / "bin/python", "-m", "pip", "install", "--no-index", "--no-deps"]
    run([*pip, "--no-build-isolation", "--ignore-installed", "--no-compile", source])
    return folder / "bin"


def contents(programs):
    (package,) = programs.parent.glob("lib/python*/site-packages/luciola")
    files = (path for path in package.rglob("*") if path.is_file())
    return {path.relative_to(package): path.read_bytes() for path in files}


def test_an_installed_luciola_runs_what_init_writes(tmp_path, monkeypatch):
    copy = tmp_path / "source"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".[a-fh-z]*", ".git", "campaigns"))
    monkeypatch.chdir(copy)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist"])
    programs = installed(tmp_path / "env", *(tmp_path / "dist").iterdir())
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run([*git, *words])
    assert contents(installed(tmp_path / "other", f"git+{copy.as_uri()}")) == contents(programs)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(copy)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    assert str(tmp_path) in run(["python", "-c", "import luciola; print(luciola.__file__)"])

    advice = run(["luciola", "init", "--directory", "my $(touch x) 'site'"]).splitlines()[1]
    config = tmp_path / shlex.split(advice)[2]
    config.write_text(config.read_text().replace("Au11", "Au5").replace("100", "3") + QUICK)
    assert "after 3 target calls" in run(["bash", "-c", advice + " --cores 1"])
    assert "<canvas" in (config.parent / "campaign/results/report.html").read_text()
    assert not [*tmp_path.glob("x")]


@pytest.mark.parametrize("name", templates())
def test_init_writes_a_short_valid_config_and_overwrites_nothing(tmp_path, capsys, name):
    (profile := tmp_path / "profile/config.yaml").parent.mkdir()
    profile.write_text("mine")
    assert main(["init", name.upper(), "-d", str(tmp_path)]) == 0
    text = (tmp_path / "config.yaml").read_text()
    assert load_settings(tmp_path / "config.yaml").name and text.count("\n") <= 30
    assert main(["init", "-d", str(tmp_path)]) == 1 and "exists" in capsys.readouterr().err
    assert (profile.read_text(), (tmp_path / "config.yaml").read_text()) == ("mine", text)


@pytest.mark.parametrize("content", [None, "{", "[]", '{"editor": "vim"}'])
@pytest.mark.parametrize("name", ["status", "report", "stop"])
def test_a_folder_that_holds_no_campaign_gets_a_plain_error(tmp_path, capsys, name, content):
    if content:
        (tmp_path / "settings.json").write_text(content)
    assert main([name, str(tmp_path)]) == 1
    assert "settings.json" in capsys.readouterr().err


def test_commands_that_only_read_import_nothing_heavy():
    heavy = {"torch", "snakemake", "matplotlib", "pymatgen", "scipy.optimize", "scipy.spatial"}
    code = f"import sys, luciola.cli, luciola.results.progress; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_workflow_runs_as_a_module_as_the_catalog_deploys_it(tmp_path):
    config = {"system": {"formula": "Cu4"}, "target": {"calculator": "emt"}}
    config |= {"budget": {"target_calls": 2, "search_rounds": 0}, "verification": {"isomers": 0}}
    (tmp_path / "config.json").write_text(json.dumps(config | {"landscape": {"structures": 0}}))
    (tmp_path / "Snakefile").write_text(
        'configfile: "config.json"\n'
        f"module luciola:\n  snakefile: {str(ROOT / 'workflow/Snakefile')!r}\n  config: config\n"
        "use rule * from luciola\n"
    )
    words = [sys.executable, "-m", "snakemake", "-s", tmp_path / "Snakefile", "-d", tmp_path]
    run([*words, "--cores", "1", "--rerun-triggers", "mtime", "--ignore-incomplete", "--nolock"])
    assert json.loads((tmp_path / "results/summary.json").read_text())["target_calls"] == 2
