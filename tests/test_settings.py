import pytest

from helpers import ROOT, campaign_in, cluster_of, labels_of
from luciola.campaign.folder import Folder
from luciola.campaign.state import Campaign
from luciola.checks import check
from luciola.cli import main
from luciola.errors import LuciolaError
from luciola.settings import load_settings, parse_settings
from luciola.settings.manual import reference_page
from luciola.store.extxyz import write_extxyz
from standin.potcars import write_potcars

LEAST = {"system": {"formula": "Cu5"}, "target": {"calculator": "emt"}}
CLEAN = "system:\n  formula: Cu5\ntarget:\n  calculator: emt\n"


def xtb(**options):
    return {"target": {"calculator": "xtb", "options": options}}


def factory(name, **options):
    return {"target": {"calculator": "ase", "factory": name, "options": options}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"budget": {"target_cals": 5}}, "budget.target_cals: unknown key.*`target_calls`"),
        ({"serch": {}}, "serch: unknown key; did you mean `search`"),
        ({"Seed": 1}, "did you mean `seed`"),
        ({"search": {"batch": 2}}, "search.batch: .*`selection.batch`"),
        ({"search": {"algorithm": "firfly"}}, "search.algorithm: .*`firefly`"),
        ({"selection": {"batch": 0}}, "selection.batch: .*greater than or equal to 1"),
        ({"selection": {"batch": True}}, "selection.batch: .*true or false"),
        ({"selection": 4}, "selection: expected"),
        ({"budget": {"stop_below": float("nan")}}, "budget.stop_below: .*finite"),
        ({"system": None}, "system.formula: required"),
        ({"system": {"formula": "au11"}}, "system.formula: .*capitals"),
        ({"system": {"formula": "Cu"}}, "at least 2 atoms"),
        ({"system": {"formula": "Cu99999999999"}}, "up to 500 atoms"),
        ({"system": {"formula": "Au11", "spin": 2}}, "impossible with 869 electrons"),
        ({"system": {"formula": "Cu5", "radii": {"Ag": 1}}}, "Ag, which is not in Cu5"),
        ({"system": {"formula": "Cu5", "charge": 1}}, "system.charge: emt .*cannot honour"),
        ({"system": {"formula": "Fe5"}}, "no parameters for Fe"),
        ({"system": {"formula": "Cu30", "region": 3}}, "10 tries; enlarge system.region"),
        ({"selection": {"freeze": True}}, "selection.freeze needs search.extra_moves: false"),
        ({"surrogate": {"learn": False}}, "needs a trained model in surrogate.file"),
        ({"surrogate": {"file": "none.h5"}}, "cannot read .*none.h5"),
        ({"study": {"algorithms": ["firefli"]}}, "study.algorithms.0: .*`firefly`"),
        ({"target": {"calculator": "ase"}}, "needs target.factory"),
        (xtb(electronic_temp=300), "target.options.electronic_temp: .*`electronic_temperature`"),
        (xtb(method="GFN3-xTB"), "target.options.method: .*did you mean"),
        (xtb(electronic_temperature="1000 K"), "electronic_temperature: needs a number"),
        (xtb(charge=1), "set system.charge"),
        (factory("nowhere:make"), "target.factory: .*No module named 'nowhere'"),
        (factory("factories:scripted", shar=1), "target.options.shar: .*`share`"),
        (
            factory("ase.calculators.emt:EMT") | {"system": {"formula": "Cu5", "charge": -1}},
            "system.charge: .*no `charge` parameter",
        ),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, change, message):
    with pytest.raises(LuciolaError, match=message):
        check(campaign_in(tmp_path, LEAST | change))
    assert not list(tmp_path.iterdir())


def test_all_mistakes_are_listed_at_once():
    with pytest.raises(LuciolaError, match=r"(?s)budget\.patience.*seed"):
        parse_settings(LEAST | {"budget": {"patience": -1}, "seed": "x"})


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"# a title\n\n{CLEAN}\nsearch:\nbudget:\n  stop_below:\n".encode(),
        CLEAN.replace("emt", "EMT").replace("Cu5", "Cu 5").encode(),
    ],
)
def test_a_config_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    (tmp_path / "config.yaml").write_bytes(content)
    assert load_settings(tmp_path / "config.yaml") == parse_settings(LEAST, tmp_path)


def test_an_exponent_is_a_number(tmp_path):
    (tmp_path / "config.yaml").write_text(CLEAN + "  options: {tolerance: 1e-5}")
    assert load_settings(tmp_path / "config.yaml").target.options == {"tolerance": 1e-5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "system:\n  charge: 1", "`system` is given twice"),
        (CLEAN.replace("  formula", "\tformula"), "line 2"),
        ("", "system.formula: required"),
        ("- a list", "expected `key: value`"),
    ],
)
def test_the_command_explains_a_bad_file(tmp_path, capsys, text, message):
    (tmp_path / "config.yaml").write_text(text)
    assert main(["run", str(tmp_path / "config.yaml"), "--directory", str(tmp_path / "out")]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", sorted((ROOT / "config").rglob("*.yaml")), ids=lambda p: p.stem)
def test_shipped_configs_pass_the_checks(tmp_path, path, monkeypatch):
    write_potcars(tmp_path, "potpaw_PBE", ["Au", "Cu", "O", "Li_sv"])
    monkeypatch.setenv("VASP_PP_PATH", str(tmp_path))
    campaign = Campaign(Folder(tmp_path), load_settings(path))
    if campaign.settings.data:
        write_extxyz(tmp_path / "data.xyz", labels_of(cluster_of("Au20"), 1, 0) * 120)
        campaign = Campaign(campaign.folder, load_settings(path, [tmp_path / "data.xyz"]))
    check(campaign)
    campaign.save()
    assert repr(Campaign.load(tmp_path).settings) == repr(campaign.settings)


def test_the_reference_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == reference_page(), "run `make docs`"
