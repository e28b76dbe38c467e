"""Time and peak memory of `luciola convert` on a folder of data, and on ten copies of it."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for copies, suffix in ((1, "extxyz"), (10, "extxyz"), (1, "h5"), (10, "h5")):
        with tempfile.TemporaryDirectory() as root:
            for copy in range(copies):
                shutil.copytree(folder, Path(root, "in", str(copy)))
            words = [
                sys.executable,
                "-m",
                "luciola",
                "convert",
                f"{root}/in",
                "-o",
                f"{root}/out.{suffix}",
            ]
            start = time.perf_counter()
            usage = os.wait4(os.posix_spawn(sys.executable, words, os.environ), 0)[2]
            wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
            print(f"  {wall:.1f} s ({cpu:.1f} CPU s), {usage.ru_maxrss / 1e6:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
