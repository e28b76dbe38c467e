"""Fills in a study's single-walker runs as one batch, which takes a CPU a quarter of the time.

Walkers never communicate, so the runs are as independent as in jobs of their own. The campaign must
be finished; `luciola study` then runs the other algorithms.
"""

import argparse
from pathlib import Path

import numpy as np

from luciola.campaign.state import Campaign
from luciola.studies import comparison as study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    campaign = Campaign.load(parser.parse_args().directory)
    settings, rng = campaign.settings.study, campaign.rng(0, "single walkers")
    count, searcher = settings.replicates, study.contender(campaign, "basin_hopping")
    starts = [study.shared_starts(campaign, replicate)[0] for replicate in range(count)]
    walkers, intact = searcher.relaxed(np.array(starts))
    assert intact.all()
    for _ in range(settings.relaxations - 1):
        walkers = searcher.step(walkers, rng)
    trail, files = searcher.trail, study.run_files(campaign)
    for replicate in range(count):
        path = campaign.folder.root / files["basin_hopping", replicate]
        study.write_run(path, trail.energies[replicate::count], trail.positions[replicate::count])


if __name__ == "__main__":
    main()
