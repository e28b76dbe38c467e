"""The manual's examples and links."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from helpers import ROOT
from luciola.cli import _parser
from luciola.settings import parse_settings
from running import rows_of, run

PAGES = [ROOT / "README.md", ROOT / "config/README.md", *sorted(ROOT.glob("docs/*.md"))]
LEAST = {"system": {"formula": "Cu5"}, "target": {"calculator": "emt"}}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_tutorial_does_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for language, text in blocks(ROOT / "docs/tutorial.md"):
        if language == "yaml":
            Path(text.split()[1]).write_text(text)
        else:
            # Tests run side by side, and threads that wait for a busy core are many times slower.
            text = re.sub("luciola run .*", r"\g<0> --cores 1", text)
            run({"sh": ["bash", "-ec", text], "python": [sys.executable, "-c", text]}[language])
    lowest = rows_of("copper/campaign/results/isomers.csv")[0]
    assert (lowest["point_group"], lowest["converged"]) == ("D5h", "True") and lowest["xTB: rank"]
    rows = rows_of("sizes/results/sweep.csv")
    assert [bool(row["second_difference_Cu"]) for row in rows] == [False, True, False]
    assert all(float(row["binding_energy"]) < 0 for row in rows)


def test_the_example_of_the_api_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ((_, code),) = blocks(ROOT / "docs/python.md")
    exec(code, {})
    _, converged, calls, labels = capsys.readouterr().out.split()
    assert converged == "True" and calls == labels


@each_page
def test_configs_and_commands_are_valid(page):
    for language, text in blocks(page):
        if language == "yaml" and "set-resources" not in text:
            parse_settings(LEAST | yaml.safe_load(text))
        for line in re.findall(r"^luciola (.*)", text, re.MULTILINE) * (language == "sh"):
            assert _parser().parse_args(shlex.split(line, comments=True)).action
        for path in re.findall(r"\b(?:config|benchmarks)/[\w/]+\.\w+", text):
            assert (ROOT / path).exists()


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}
