"""The speed benchmark's own parts: the method that it compares with, and its verdicts."""

import numpy as np

from dilo_backend.data.mesh import Mesh
from scripts.benchmark.speed.goals import table
from scripts.benchmark.speed.subject import FIRST, LARGE, USUAL, Case
from scripts.benchmark.speed.sumner import Sumner
from tests.worms import FACES, random_poses, worm


def test_sumners_transfer_gives_a_larger_copy_the_same_poses():
    rest = worm((1, 1, 0.2), np.zeros((1, 2, 2)))[0]
    frames = worm((1, 1, 0.2), random_poses(5, np.random.default_rng(0)))
    moved = Sumner(Mesh(rest, FACES), Mesh(1.02 * rest, FACES))(frames)
    miss = moved - 1.02 * frames
    assert np.abs(miss - miss.mean(1, keepdims=True)).max() < 1e-3 * np.abs(frames - rest).max()


def test_a_goal_is_met_missed_or_not_run_by_its_readings():
    usual, large = Case(vertices=USUAL), Case(vertices=LARGE)
    readings = {("python", usual, FIRST): 0.4, ("bind", usual, FIRST): 0.1, ("compact_stall", large, 250): 0.3}
    rows = table(readings).splitlines()

    def verdict(measure):
        return next(row for row in rows if measure in row).split("|")[-2].strip(" *")

    assert [verdict(each) for each in ("Fitting", "compact keys | 100,000", "Memory")] == ["met", "missed", "not run"]
