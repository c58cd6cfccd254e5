"""The speed benchmark's own parts: the method that it compares with, and its verdicts."""

import numpy as np

from dilo_backend.data.mesh import Mesh
from scripts.benchmark.speed.subject import FIRST
from scripts.benchmark.speed.sumner import Sumner
from scripts.benchmark.speed.tables import LARGE, USUAL, tables
from tests.worms import FACES, random_poses, worm


def test_sumners_transfer_gives_a_larger_copy_the_same_poses():
    rest = worm((1, 1, 0.2), np.zeros((1, 2, 2)))[0]
    frames = worm((1, 1, 0.2), random_poses(5, np.random.default_rng(0)))
    moved = Sumner(Mesh(rest, FACES), Mesh(1.02 * rest, FACES))(frames)
    miss = moved - 1.02 * frames
    assert np.abs(miss - miss.mean(1, keepdims=True)).max() < 1e-3 * np.abs(frames - rest).max()


def test_a_goal_is_met_missed_or_not_run_by_its_readings():
    readings = {("python", USUAL, FIRST): 1.5, ("bind", USUAL, FIRST): 0.1, ("stall", LARGE, 250): 0.3}
    rows = tables(readings, [USUAL], [1]).splitlines()

    def verdict(measure):
        return next(row for row in rows if measure in row).split("|")[-2].strip(" *")

    assert [verdict(each) for each in ("Registering", "stall", "Backend memory")] == ["met", "missed", "not run"]
