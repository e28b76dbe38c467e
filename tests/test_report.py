"""results/report.html in a real browser, its table, and what it says of a structure."""

import csv
import io
import shutil

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.cluster import Decahedron, Icosahedron, Octahedron
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

from helpers import campaign_in, cluster_of, disguise, seeds, small_config
from luciola.results.publishing import report
from luciola.results.report.course import prediction_figures
from luciola.results.report.methods import Methods
from luciola.results.tables import Table
from luciola.structures.description import is_planar, point_group
from luciola.structures.spaces import space_of
from running import command, rounds, run
from vasp_site import vasp_config

TITLE = '=1+1 <script>alert(1)</script> "$(touch x)" \'{{ 7 * 7 }} $x^$'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
TETRAHEDRON = [(i, j, k) for i in range(4) for j in range(4 - i) for k in range(4 - i - j)]
SHAPES = {
    "Ih": Icosahedron("Cu", 3),
    "Oh": Octahedron("Ag", 3),
    "D5h": Decahedron("Au", 2, 2, 0),
    "Td": Atoms("Au20", 2.0 * np.array(TETRAHEDRON) @ (1 - np.eye(3))),
    "D6h": molecule("C6H6"),
    "C2v": molecule("H2O"),
    "C3v": molecule("NH3"),
    "D∞h": molecule("CO2"),
    "C∞v": molecule("HCN"),
}


@pytest.fixture
def page():
    if not CHROMIUM:
        pytest.skip("no chromium on the PATH")
    with sync_playwright() as playwright:
        page, trouble = playwright.chromium.launch(executable_path=CHROMIUM).new_page(), []
        page.context.set_offline(True)
        page.on("dialog", lambda dialog: trouble.append(dialog.message) or dialog.dismiss())
        page.on("pageerror", lambda error: trouble.append(error.message))
        page.on("request", lambda r: r.url.startswith(("file", "data")) or trouble.append(r.url))
        yield page
        assert not trouble


def test_the_page_works_alone_and_keeps_a_title_as_text(tmp_path, page):
    folder = tmp_path / 'it\'s "$(touch x)" here'
    rerank = {"targets": [{"name": "@<img src=x onerror=alert(2)>", "calculator": "emt"}]}
    config = small_config(
        folder, "Cu7", 22, name=TITLE, rerank=rerank, landscape={"structures": 30}
    )
    config["target"]["options"] = {"fault": "raise", "share": 0.15}
    config["budget"]["patience"] = 4
    run(command(folder, config))
    results = folder / "out/results"
    page.goto(shutil.copy(results / "report.html", tmp_path / "alone.html").as_uri())

    assert page.title() == page.inner_text("h1") == TITLE and not [*tmp_path.rglob("x")]
    assert str(tmp_path) not in page.text_content("#settings")
    header, *rows = csv.reader((results / "isomers.csv").open())
    assert rows[0][0] == f"'{TITLE}" and header[-1].startswith("'@<img")
    assert page.locator("#isomers tbody tr").count() == len(rows) == page.locator("canvas").count()
    assert "D5h" in page.inner_text("#isomers tbody tr") and "onerror" in page.inner_text(
        "#isomers"
    )
    for name in ("progress", "predictions", "calibration", "landscape"):
        assert page.eval_on_selector(f"#{name} img", "image => image.naturalWidth") > 100
    assert imread(results / "figures/structures.png").std() > 0.05
    assert page.locator("#failures tbody tr").count() == 1
    assert "SCF did not converge" in page.inner_text("#failures")
    assert {"label", "train", "search"} <= set(page.inner_text("#cpu").split())
    assert "firefly" in page.inner_text("#methods") and "torch" in page.inner_text("#versions")

    canvas = page.locator("canvas").first
    views = [canvas.screenshot()]
    canvas.drag_to(canvas, target_position={"x": 20, "y": 30})
    views.append(canvas.screenshot())
    canvas.press("ArrowLeft")
    assert len({*views, canvas.screenshot()}) == 3
    assert imread(io.BytesIO(views[0]))[..., :3].std() > 0.05


def test_a_running_sweep_has_a_page_at_every_stage(tmp_path, page):
    campaign = campaign_in(tmp_path, small_config(tmp_path, "Cu4-7", 60, {}))
    campaign.save()
    for _ in range(2):
        report(campaign)
        page.goto((tmp_path / "results/report.html").as_uri())
        assert page.get_by_text("Not finished.").is_visible()
        next(rounds(campaign))
    assert page.locator("canvas").count() == 3
    page.get_by_role("link", name="Cu5").click()
    assert "No structure has a label yet" in page.inner_text("body")


@settings(max_examples=3)
@given(seed=seeds)
@pytest.mark.parametrize("name", SHAPES)
def test_a_point_group_survives_rotation_and_a_relaxations_noise(name, seed):
    atoms, rng = SHAPES[name], np.random.default_rng(seed)
    cluster = space_of(atoms.numbers)
    positions = cluster.shaken(atoms.positions @ disguise(cluster, rng)[0], 0.002, rng)
    assert point_group(cluster, positions) == name
    assert is_planar(cluster, positions) == (name in ("D6h", "C2v", "D∞h", "C∞v"))


def test_an_adatoms_point_group_is_its_sites():
    cluster = cluster_of("O", {"element": "Cu", "facet": 100, "layers": 2, "supercell": [3, 3]})
    slab = cluster.substrate.positions
    top = slab[slab[:, 2].argmax()] + [0, 0, 1.8]
    groups = [point_group(cluster, np.vstack([slab, top + [x, 0, 0]])) for x in (0, 1.276, 0.5)]  # noqa: RUF005
    assert groups == ["C4v", "C2v", "Cs"]


@given(
    text=st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")),
    start=st.sampled_from("=+-@a"),
)
def test_no_text_cell_is_a_formula_and_numbers_stay_numbers(text, start):
    content = Table([{"a": start + text, "b": -1.5}], {}).csv()
    _, (cell, number) = csv.reader(io.StringIO(content, newline=""))
    assert cell == "'" * (start != "a") + start + text and number == "-1.5"


def test_a_calibrated_uncertainty_is_shown_as_such(rng):
    cluster, energies = cluster_of("Cu2"), rng.normal(0, 0.1, 2000)
    calls = [
        cluster.frame(np.eye(2, 3), energy=e, predicted=0.0, uncertainty=0.1) for e in energies
    ]
    expected, observed = prediction_figures(calls)["calibration"].axes[0].lines[1].get_data()
    assert observed == pytest.approx(expected, abs=4)


@pytest.mark.parametrize(("incar", "is_pbe"), [({"IVDW": 12}, True), ({"LHFCALC": True}, False)])
def test_the_methods_name_the_functional_only_if_they_know_it(tmp_path, incar, is_pbe):
    campaign = campaign_in(tmp_path, vasp_config(tmp_path, options={"incar": incar}))
    methods = Methods(campaign.settings, campaign.physics)
    text = methods.paragraph("1.0", 12, 1, True, {})
    assert ("the PBE functional [5]" in text) == is_pbe and f"{[*incar][0]} = " in text  # noqa: RUF015
    assert f"[{len(methods.sources)}]" in text and "ENCUT = " in text
