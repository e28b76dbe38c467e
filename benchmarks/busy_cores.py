"""The demo's CPU time on idle cores, and beside busy loops as on a login node."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import measured

DEMO = Path(__file__).parent.parent / "config/config.yaml"


def cpu_seconds(config: Path, loops: int) -> float:
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(loops)]
    try:
        with tempfile.TemporaryDirectory() as folder:
            return measured(sys.executable, "-m", "luciola", "run", config, "-d", folder).cpu
    finally:
        for process in busy:
            process.kill()
            process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, nargs="?", default=DEMO)
    parser.add_argument("--loops", type=int, default=4)
    args = parser.parse_args()
    idle, busy = (cpu_seconds(args.config, loops) for loops in (0, args.loops))
    print(f"idle {idle:.1f} s, busy {busy:.1f} s: {busy / idle:.2f} times")


if __name__ == "__main__":
    main()
