"""Labels of two theories never mix, and no secret reaches the results."""

import json
import re
import shutil
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import EIGHT, campaign_in, contents, released
from luciola.campaign.physics import changed_physics
from luciola.campaign.state import Campaign
from luciola.campaign.steps.label import label
from luciola.campaign.steps.seed import seed
from luciola.checks import check
from luciola.cli import main
from luciola.errors import LuciolaError
from luciola.settings.secrets import concealed, redacted
from luciola.store.frames import read_frames, write_frames
from running import finished

FACTORY = '''"""Mine."""
from ase.calculators.emt import EMT
import helper

CUTOFF = False
SERVICE_PASSWORD = "s3cr3t-constant"


def make(basis="svp", api_key="default-k3y", weights="weights.pt", **more):
    if more.get("fail"):
        raise RuntimeError(f"401 for {api_key}, {more}, {SERVICE_PASSWORD}")
    return EMT(asap_cutoff=CUTOFF or helper.CUTOFF)
'''


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Gives the campaign of a factory's text and its options, as a new process would see it."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "helper.py").write_text("CUTOFF = False")
    (tmp_path / "weights.pt").write_text("1")

    def config(text=FACTORY, same_theory=None, **options):
        (tmp_path / "mine.py").write_text(text)
        for name in ("mine", "helper"):
            sys.modules.pop(name, None)
        target = {"calculator": "ase", "factory": "mine:make", "options": options}
        return {
            "system": {"formula": "Cu5"},
            "target": target | {"same_theory": same_theory},
            "budget": {"target_calls": 2},
            "verification": {"isomers": 0},
        }

    return config


def one_label(folder, config):
    campaign = campaign_in(folder, config)
    campaign.save()
    seed(campaign)
    label(campaign, 0, 0)
    (folder / "settings.json").unlink()


def test_an_edited_default_is_refused_by_name_until_an_option_restores_it(tmp_path, mine):
    one_label(tmp_path, mine())
    edited = FACTORY.replace('"svp"', '"tzvp"')
    for config in (lambda: mine(edited), lambda: mine(basis="tzvp")):
        with pytest.raises(
            LuciolaError, match=r"options\.basis was 'svp' and is now 'tzvp'\nRestore"
        ):
            check(campaign_in(tmp_path, config()))
    assert not changed_physics(campaign_in(tmp_path, mine(edited, basis="svp")))


@pytest.mark.parametrize("where", ["body", "constant", "helper.py", "weights.pt"])
def test_edited_code_is_refused_until_it_is_declared_the_same(tmp_path, mine, where):
    one_label(tmp_path, mine())
    edits = {"body": ("CUTOFF or", "True or"), "constant": ("= False", "= True")}
    text = FACTORY.replace(*edits.get(where, ("", "")))
    if where not in edits:
        (tmp_path / where).write_text("CUTOFF = True")
    with pytest.raises(LuciolaError, match=r"target\.code was") as error:
        check(campaign_in(tmp_path, mine(text)))
    code = re.search(r"same_theory: (\w+)", str(error.value))[1]
    assert not changed_physics(campaign_in(tmp_path, mine(text, code)))
    for later in (text.replace("401", "402"), text.replace("svp", "tzvp")):
        assert changed_physics(campaign_in(tmp_path, mine(later, code)))
    assert changed_physics(campaign_in(tmp_path, mine(text, code, basis="tzvp")))


@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("", {"committee": {"Cu": ["models/a.model"]}}),
        ("", {"lines": "pair_coeff * * models/a.model Cu"}),
        ("print(Path(__file__).parent / 'models' / 'a.model')", {}),
        ("@staticmethod\ndef registered():\n    return 'models/a.model'", {}),
    ],
)
def test_a_parameter_file_counts_however_it_is_named(tmp_path, mine, code, options):
    (path := tmp_path / "models/a.model").parent.mkdir()
    theories = set()
    for content in "121":
        path.write_text(content)
        config = mine(f"{FACTORY}\nfrom pathlib import Path\n{code}", **options)
        theories.add(campaign_in(tmp_path, config).theory)
    assert len(theories) == 2


def test_comments_other_functions_and_new_credentials_change_nothing(tmp_path, mine):
    one_label(tmp_path, mine(api_key="old"))
    text = FACTORY.replace("Mine.", "Ours.").replace("import EMT", "import EMT, parameters  # new")
    text += "\nimport os\n\ndef second():\n    return os\n\nif __name__ == '__main__':\n    make()"
    assert not changed_physics(campaign_in(tmp_path, mine(text, api_key="new")))


def test_a_job_refuses_a_factory_that_was_edited_under_it(tmp_path, mine):
    campaign_in(tmp_path, mine()).save()
    seed(Campaign.load(tmp_path))
    mine(FACTORY.replace("= False", "= True"))
    with pytest.raises(LuciolaError, match="changed under the campaign"):
        label(Campaign.load(tmp_path), 0, 0)


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"target": {"calculator": "emt", "options": {"asap_cutoff": True}}}, "asap_cutoff"),
        ({"target": {"calculator": "xtb"}}, "target.calculator"),
        ({"system": {"formula": "Cu3", "substrate": EIGHT}}, "system.formula was 'Cu2'"),
        ({"system": {"formula": "Cu2"}}, "system.substrate"),
        ({"system": {"formula": "Cu2", "substrate": EIGHT | {"fixed_layers": 2}}}, "substrate"),
        ({"system": {"formula": "Cu2", "substrate": EIGHT | {"vacuum": 25}}}, "substrate"),
    ],
)
def test_the_labels_decide_without_settings_json(tmp_path, change, key):
    config = {"system": {"formula": "Cu2", "substrate": EIGHT}, "target": {"calculator": "emt"}}
    one_label(tmp_path, config)
    assert not changed_physics(campaign_in(tmp_path, config))
    with pytest.raises(LuciolaError, match=key):
        check(campaign_in(tmp_path, config | change))
    shutil.rmtree(tmp_path / "rounds")
    campaign_in(tmp_path, config | change).save()  # now it vouches for the change
    with pytest.raises(LuciolaError, match=key):
        check(campaign_in(tmp_path, config | change))


def test_a_label_of_another_theory_in_a_folder_is_set_aside(tmp_path):
    out = released(tmp_path, "surface") / "campaign"
    first, *rest = read_frames(path := out / "rounds/0000/calls.h5")
    other = json.dumps(json.loads(first.theory) | {"target.options.asap_cutoff": True})
    write_frames(path, [replace(first, theory=other, energy=first.energy - 2), *rest])
    assert main(["report", str(out)]) == 0
    summary = json.loads((out / "results/summary.json").read_text())
    assert summary["best_converged"] and "asap_cutoff" in summary["failures"][0]["error"]


SECRETS = {
    "api_key": "s3cr3t-one",
    "client": {"headers": {"X-Id": "s3cr3t-two"}, "retries": 3},
    "url": "https://me:s3cr3t-three@example.org/v1?token=s3cr3t-four&x=1",
    "arguments": ["--password", "s3cr3t-five"],
    "line": "run --access-key s3cr3t-six",
    "id": "s3cr3tA1b2C3d4E5f6G7h8",
    "licenseKey": "s3cr3t-seven",
    "quoted": "run --password 'one s3cr3t two'",
    "slash": "https://me:a/s3cr3t@example.org/?code=s3cr3t-nine",
    "short": "curl -u me:s3cr3t-ten x",
    "env": {"MP": "s3cr3t\\eleven@"},
    "mixed": "Xk9-s3cr3t_zLp8-Rt4_Wm7vB",
}


def test_a_calculations_folder_is_no_secret():
    message = "failed in /home/chemist/calculations/0000-f450f9fee1e6/1/call-000"
    assert redacted(message) == message


def test_no_secret_reaches_the_results(tmp_path, mine):
    second = {"name": "other", "options": {"fail": True, "password": "s3cr3t-eight"}}
    rerank = {"targets": [second, {"name": "big", "options": {"basis": "tzvp", "pin": "s3cr3t"}}]}
    _, summary = finished(tmp_path, mine(**SECRETS) | {"rerank": rerank})
    assert "401 for hidden" in summary["failures"][0]["error"]
    assert summary["physics"]["target.defaults.basis"] == "svp"
    assert summary["physics"]["target.options.client"]["retries"] == 3
    results = contents(tmp_path / "results")
    assert tmp_path / "results/reranked.extxyz" in results
    assert not [path for path, text in results.items() if re.search(b"s3cr3t|default-k3y", text)]
    assert not (tmp_path / "settings.json").stat().st_mode & 0o077


def test_the_secrets_in_stored_labels_stay_out_of_new_results(tmp_path):
    out = released(tmp_path, "interrupted") / "campaign"
    record = json.loads((out / "settings.json").read_text())
    record["settings"]["target"]["options"] = {"api_key": "s3cr3t"}
    record["physics"]["target.options.api_key"] = "s3cr3t"
    (out / "settings.json").write_text(json.dumps(record))
    theory = json.dumps({"target.options.api_key": "s3cr3t"})
    for path in out.rglob("call*.h5"):
        first, *rest = (replace(call, theory=theory) for call in read_frames(path))
        write_frames(path, [replace(first, error="s3cr3t is wrong" * bool(rest)), *rest])
    assert main(["report", str(out)]) == 0
    assert not [path for path, text in contents(out / "results").items() if b"s3cr3t" in text]


@pytest.mark.parametrize(
    "options",
    [
        {"basis": "def2-TZVPPD", "xc": "wB97M-V", "mode": "pw", "max_tokens_seen": None},
        {"model": "2023-12-03-mace-128-L1_epoch-199.model", "bypass_wrap": 1},
        {"user_incar_settings": {"GGA": "PE"}, "pw": {"ecut": 400}, "sig": 3.4, "pw_cutoff": 4000},
        {"slako_dir": "/opt/sk-files/3ob", "lammps_header": ["units metal"]},
        {"keywords": "PM7 1SCF GRADIENTS RELSCF=0.0001", "tolerance": "1.2345678901234567e-05"},
    ],
)
def test_physics_is_shown(options):
    assert concealed(options) == options


def test_what_only_may_be_a_secret_still_tells_theories_apart():
    assert concealed({"key": "B3LYP"}) != concealed({"key": "PBE0"}) != {"key": "PBE0"}


def test_a_message_loses_the_environments_secrets(monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "plain")
    assert redacted("ValueError: plain is refused") == "ValueError: hidden is refused"


WORDS = ["key", "token", "=", ": ", " ", "--", "a://b:c@d", "x", "A1b2C3d4E5f6G7h8", "Bearer ", "&"]
texts = st.lists(st.sampled_from(WORDS), max_size=6).map("".join)
values = st.recursive(texts | st.integers(), lambda v: st.lists(v) | st.dictionaries(texts, v))


@given(st.dictionaries(texts, values))
def test_concealing_twice_changes_nothing_more(options):
    assert concealed(once := concealed(options)) == once
    assert "A1b2C3d4E5f6G7h8" not in json.dumps([v for v in once.values() if isinstance(v, str)])
