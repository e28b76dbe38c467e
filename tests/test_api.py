"""`luciola.run` and `luciola.load`."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir

import ase.io
import numpy as np
import pytest
import torch
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.calculators.mixing import SumCalculator
from tblite.ase import TBLite

import luciola
from helpers import contents, released, small_config
from luciola.campaign import journal
from luciola.cli import main
from luciola.targets.appearance import appearance
from running import killed_afterwards, order, wait_for

QUICK = {
    "system": {"formula": "Cu6"},
    "search": {"agents": 8, "generations": 1},
    "verification": {"isomers": 1},
    "budget": {"target_calls": 16},
    "landscape": {"structures": 0},
}
TINY = QUICK | {"budget": {"target_calls": 2}, "verification": {"isomers": 0}}
SCALE = 1.0


class Counted(EMT):
    """`scale` is physics, and `interrupt_at` only looks like it."""

    def __init__(self, interrupt_at=0, scale=1.0):
        super().__init__()
        self.interrupt_at, self.k, self.seen = interrupt_at, scale, []

    def calculate(self, atoms, *more):
        if len(self.seen) + 1 == self.interrupt_at:
            self.interrupt_at = 0
            raise KeyboardInterrupt
        self.seen.append(atoms.positions.tobytes())
        print("chatter")
        super().calculate(atoms, *more)
        self.results = {key: self.k * value for key, value in self.results.items()}


class Learnt(EMT):
    def __init__(self, weight):
        super().__init__()
        self.net = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.constant_(self.net.weight, weight)

    def calculate(self, *arguments):
        super().calculate(*arguments)
        self.results = {key: SCALE * self.net.weight.item() * v for key, v in self.results.items()}


def energies(frames):
    return [atoms.get_potential_energy() for atoms in frames]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder, calculator = tmp_path_factory.mktemp("whole"), Counted()
    return luciola.run(QUICK | {"landscape": {"structures": 20}}, calculator, folder), calculator


def test_the_result_is_what_the_files_hold_and_the_command_reads_them(whole, capsys):
    result, calculator = whole
    results = result.directory / "results"
    assert result.summary == json.loads((results / "summary.json").read_text())
    assert result.summary["best_converged"] and (results / "landscape.png").exists()
    assert result.summary["target_calls"] == len(result.labels) == len(calculator.seen)
    assert result.minima == ase.io.read(results / "minima.extxyz", ":")
    assert energies(result.minima) == pytest.approx(
        [*map(EMT().get_potential_energy, result.minima)]
    )
    before = contents(result.directory)
    assert luciola.load(str(result.directory)) == result and contents(result.directory) == before
    assert main(["status", str(result.directory)]) == main(["report", str(result.directory)]) == 0
    assert "finished" in capsys.readouterr().out
    assert "ASE calculator Counted" in (results / "report.html").read_text()


def test_a_finished_run_makes_no_call_even_with_its_used_calculator(whole):
    result, calculator = whole
    again = luciola.run(QUICK, calculator, result.directory)
    assert again.labels == result.labels and len(calculator.seen) == len(result.labels)


def test_ctrl_c_loses_nothing_even_without_a_directory(whole, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    calculator = Counted(interrupt_at=7)
    with pytest.raises(KeyboardInterrupt) as stopped:
        luciola.run(QUICK, calculator)
    (folder,) = tmp_path.glob("luciola-*")
    assert str(folder) in stopped.value.__notes__[0]
    so_far = luciola.load(folder)
    assert len(so_far.labels) == 6 and so_far.summary["stop_reason"] is None
    assert energies(so_far.minima) == [min(energies(so_far.labels))]

    result = luciola.run(QUICK, calculator, folder)
    assert energies(result.labels) == energies(whole[0].labels)
    assert len(calculator.seen) == len({*calculator.seen}) == len(result.labels)
    printed = capfd.readouterr()
    assert not printed.out and "lowest" in printed.err and "chatter" not in printed.err


def test_ctrl_c_waits_for_a_finished_call_to_be_stored(tmp_path, monkeypatch):
    def interrupted(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        write(*arguments)

    write, before = journal.write_frames, signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(journal, "write_frames", interrupted)
    try:
        with pytest.raises(KeyboardInterrupt):
            luciola.run(TINY, EMT(), tmp_path)
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(luciola.load(tmp_path).labels) == 1


def test_the_command_stops_a_run_in_the_middle_of_a_call(tmp_path):
    config = small_config(tmp_path, "Cu6", 3, {})
    order(tmp_path, "hang-at-2")
    code = f"import luciola; luciola.run({config}, directory='out')"
    with chdir(tmp_path), killed_afterwards([sys.executable, "-c", code]) as process:
        wait_for((tmp_path / "control/hanging").exists, process)
        with pytest.raises(luciola.LuciolaError, match="already running"):
            luciola.run(config, directory="out")
        assert main(["stop", "out"]) == 0 and process.wait(30) == -signal.SIGINT
    assert len(luciola.load(tmp_path / "out").labels) == 1


def test_a_run_in_a_thread_without_a_directory_leaves_nothing_behind(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    config = TINY | {"seed": np.int64(3), "target": {"calculator": "vasp", "options": {"box": 20}}}
    with ThreadPoolExecutor() as pool:
        result = pool.submit(luciola.run, config, EMT(), progress=False).result()
    assert len(result.labels) == 2 and result.directory is None
    assert not [*tmp_path.glob("luciola-*")] and capfd.readouterr() == ("", "")
    assert "target" in config and config["target"]["calculator"] == "vasp"


def test_the_users_torch_settings_change_no_label_and_stay(whole):
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            result = luciola.run(QUICK, Counted(), progress=False)
            assert not torch.is_grad_enabled() and torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert energies(result.labels) == energies(whole[0].labels)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (LennardJones(sigma=2.2), LennardJones(sigma=2.3), "target.options.sigma was 2.2"),
        (Counted(), Counted(scale=1.1), "target.object was 'Counted"),
        (EMT(), LennardJones(), "target.object was 'EMT"),
        (Learnt(1.0), Learnt(1.1), "target.object was 'Learnt"),
        (SumCalculator([EMT(), Counted()]), SumCalculator([EMT(), Counted(scale=2.0)]), "object"),
    ],
)
def test_a_calculator_of_other_physics_is_refused(tmp_path, first, second, message):
    luciola.run(TINY, first, tmp_path)
    with pytest.raises(luciola.LuciolaError, match=message):
        luciola.run(TINY | {"budget": {"target_calls": 4}}, second, tmp_path)
    assert len(luciola.load(tmp_path).labels) == 2


def test_a_calculator_that_only_looks_different_proves_itself_with_one_call(tmp_path, monkeypatch):
    first = luciola.run(TINY, Learnt(1.0), tmp_path)
    assert luciola.run(TINY, other := Counted(), tmp_path) == first and len(other.seen) == 1
    assert luciola.run(TINY, other, tmp_path) == first and len(other.seen) == 1
    monkeypatch.setitem(globals(), "SCALE", 1.1)
    with pytest.raises(luciola.LuciolaError, match="other physics"):
        luciola.run(TINY, Learnt(1.0), tmp_path)


def test_a_calculator_looks_the_same_in_another_process():
    made = "SumCalculator([TBLite(charge=1), Learnt(0.3), LennardJones()])"
    code = f"from test_api import *; print(appearance({made}))"
    paths = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output(
        [sys.executable, "-c", code], text=True, env=paths
    ).strip() == appearance(eval(made))


def test_ctrl_c_waits_for_an_import(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import os, pathlib, signal, time\n"
        "os.kill(os.getpid(), signal.SIGINT)\n"
        "time.sleep(0.3)\n"
        "pathlib.Path(__file__).with_name('whole').touch()\n"
    )
    (tmp_path / "lazy.py").write_text(
        "import time\ndef make():\n    import slow\n    time.sleep(60)\n"
    )
    config = TINY | {"target": {"calculator": "ase", "factory": "lazy:make"}}
    code = f"import luciola; luciola.run({config}, directory='out')"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.returncode == -signal.SIGINT and (tmp_path / "whole").exists()


def test_a_target_that_keeps_failing_raises_and_a_mended_one_starts_anew(tmp_path):
    config = TINY | {"system": {"formula": "Fe4"}}
    with pytest.raises(luciola.LuciolaError, match=r"(?s)keeps failing.*Fe"):
        luciola.run(config, EMT(), tmp_path)
    assert luciola.load(tmp_path).minima == []
    assert luciola.run(config, LennardJones(sigma=2.2), tmp_path).summary["failed_calls"] == 0


@pytest.mark.parametrize(
    ("change", "calculator", "message"),
    [
        ({}, EMT, "no ASE calculator object"),
        ({}, None, "target.calculator: required"),
        ({"target": {"calculator": "object"}}, None, "can give a calculator object"),
        ({"target": EMT()}, None, "give it as `calculator=`"),
        ({"budget": {"target_call": 3}}, EMT(), "did you mean `target_calls`"),
        ({"system": {"formula": "Cu6", "charge": -1}}, EMT(), "calculator's is not stated"),
        ({"seeds": [ase.Atoms("Cu6")]}, EMT(), "seeds: cannot hold ASE structures"),
        ({}, SumCalculator([EMT(), TBLite(charge=2)]), "calculator's is 2"),
        ({}, TBLite(charge=-1), "system.charge is 0, but the calculator's is -1"),
        ({"system": {"formula": "Cu6", "spin": 2}}, TBLite(multiplicity=1), "system.spin is 2"),
        ({"system": {"formula": "Cu3-4", "charge": 1}}, TBLite(charge=1), "give their energies"),
    ],
)
def test_a_mistake_is_named_before_any_call(tmp_path, monkeypatch, change, calculator, message):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(luciola.LuciolaError, match=message):
        luciola.run(QUICK | change, calculator)
    assert not [*tmp_path.iterdir()]


def test_two_configs_each_get_the_factory_beside_them(tmp_path):
    lowest, path = [], list(sys.path)
    for depth in (1, 2):
        (folder := tmp_path / str(depth)).mkdir()
        (folder / "pairs.py").write_text(
            "from ase.calculators.lj import LennardJones\n"
            f"def make():\n    return LennardJones(sigma=2.2, epsilon={depth})\n"
        )
        target = {"calculator": "ase", "factory": "pairs:make"}
        (folder / "config.yaml").write_text(json.dumps(TINY | {"target": target}))
        lowest += energies(luciola.run(folder / "config.yaml").minima)
    assert lowest[1] == pytest.approx(2 * lowest[0]) and sys.path == path


@pytest.mark.parametrize("name", ["finished", "sweep", "surface"])
def test_a_released_campaign_loads_with_or_without_its_results(tmp_path, name):
    folder = released(tmp_path, name) / "campaign"
    stored = luciola.load(folder)
    assert stored.summary == json.loads((folder / "results/summary.json").read_text())
    (folder / "results/labels.extxyz").unlink()
    rebuilt = luciola.load(folder)
    assert rebuilt.labels == stored.labels and len(stored.labels) == stored.summary["target_calls"]
    assert energies(rebuilt.minima)[0] == energies(stored.minima)[0]
    with pytest.raises(luciola.LuciolaError, match="holds no campaign"):
        luciola.load(tmp_path)
