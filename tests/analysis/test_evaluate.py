import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dilo_backend.analysis.evaluation.metrics import centred, chamfer, pmd, predictivity
from dilo_backend.data.formats.npz import write_npz
from dilo_backend.datasets.groups import Groups
from tests.commands import dilo, refusal
from tests.worms import FACES, random_poses, random_shapes, worm, write_worms


def evaluated(tmp_path, *words):
    printed = dilo("evaluate", *words, "-o", tmp_path / "figures.json")
    figures = json.loads((tmp_path / "figures.json").read_text())
    for section in ("transfer", "disentanglement"):
        figures[section] = {(row["deformations"], row["method"]): row for row in figures[section]}
    return figures, printed


def test_the_metrics_on_points_worked_out_by_hand():
    first, second = np.array([(0.0, 0, 0), (4, 0, 0), (1, 0, 0)]), np.array([(4.0, 0, 0), (0, 0, 0), (4, 2, 0)])
    assert pmd(first, second) == pytest.approx((16 + 16 + 13) / 3)
    assert chamfer(first, second) == pytest.approx(1 / 3 + 4 / 3)
    assert centred(first)[:, 0].tolist() == [-2, 2, -1]


def test_predictivity_tells_signal_from_noise_at_any_scale():
    rng, labels = np.random.default_rng(0), np.arange(200) % 10
    noise = rng.normal(0, 0.1, (2, 200, 10))
    known, asked = 1e-5 * (np.eye(10)[labels] + noise)
    assert predictivity(known, labels, asked, labels) == 1
    assert predictivity(noise[0], labels, noise[1], labels) < 0.2


def test_a_trained_model_beats_the_baselines_on_its_held_out_identities(data, model, tmp_path):
    figures, printed = evaluated(tmp_path, data, "--model", model)
    error = {method: row["pmd"] for (_, method), row in figures["transfer"].items()}
    assert (len(figures["identities"]), figures["vertices"], figures["rotated"]) == (3, FACES.max() + 1, False)
    assert error["refined codes"] < 0.25 * min(error["encoders"], error["copy the source"])
    assert error["encoders"] < 0.5 * error["keep the target"]
    assert figures["disentanglement"]["seen", "refined codes"]["d_score"] > 0.85
    assert f"{error['encoders']:.2e}" in printed and "D-score" in printed


@pytest.fixture(scope="module")
def npt(tmp_path_factory):
    """Worms laid out as SMPL-NPT is."""
    folder, rng = tmp_path_factory.mktemp("npt"), np.random.default_rng(5)
    numbers, poses = (0, 200, 201, 202, 600, 601, 602), random_poses(7, rng)
    for identity, shape in zip((0, 1, 16, 17, 18), random_shapes(5, rng), strict=True):
        for number, vertices in zip(numbers, worm(shape, poses), strict=True):
            write_npz(folder / f"id{identity}_{number}.npz", vertices=vertices, faces=FACES)
    return folder


def test_seen_and_unseen_deformations_are_measured_apart(npt, model, tmp_path):
    figures, _ = evaluated(tmp_path, npt, "--model", model, "--no-refine")
    assert figures["identities"] == ["16", "17", "18"]
    assert [figures["transfer"][kind, "encoders"]["pairs"] for kind in ("seen", "unseen")] == [9, 9]
    assert [(row["meshes"], row["classes"]) for row in figures["disentanglement"].values()] == [(9, 3), (3, 3)]


def test_a_test_list_gives_the_pairs_as_identity_pose_truth(npt, model, tmp_path):
    (pairs := tmp_path / "my list").write_text("id16_600.obj id17_601.obj  id16_601.obj\r\n\r\n", "utf-8-sig")
    figures, _ = evaluated(tmp_path, npt, "--model", model, "--pairs", pairs, "--no-refine")
    target, source, truth = (
        centred(np.load(npt / f"id{name}.npz")["vertices"]) for name in ("16_600", "17_601", "16_601")
    )
    assert figures["transfer"]["unseen", "copy the source"]["pmd"] == pytest.approx(pmd(source, truth))
    assert figures["transfer"]["unseen", "keep the target"]["pmd"] == pytest.approx(pmd(target, truth))
    for line, cause in (("id16_600.obj id17_601.obj", "three meshes"), ("16_600 17_9 16_9", "no mesh 17_9")):
        pairs.write_text(line)
        assert cause in refusal("evaluate", npt, "--model", model, "--pairs", pairs)


def test_frame_numbers_are_not_taken_for_shared_poses(model, tmp_path):
    figures, printed = evaluated(tmp_path, write_worms(tmp_path / "data", 16, 12), "--model", model)
    assert {kind for kind, _ in figures["transfer"]} == {"own"} and "No D-score" in printed
    assert (
        figures["transfer"]["own", "refined codes"]["pmd"] < 0.1 * figures["transfer"]["own", "keep the target"]["pmd"]
    )


def test_unaligned_meshes_are_compared_after_turning(data, model, tmp_path):
    groups = Groups(data)
    for index in range(4):
        turned = groups.read(index).vertices @ Rotation.random(24, index).as_matrix()
        write_npz(tmp_path / "data" / str(index) / "poses.npz", vertices=turned, faces=FACES)
    figures, printed = evaluated(tmp_path, tmp_path / "data", "--model", model)
    assert "centred and rotated" in printed
    assert (
        figures["transfer"]["seen", "refined codes"]["pmd"]
        < 0.1 * figures["transfer"]["seen", "copy the source"]["pmd"]
    )


def test_a_model_is_not_judged_on_what_it_was_trained_on(tmp_path):
    data, model = write_worms(tmp_path / "data", 3, 6), tmp_path / "all.safetensors"
    dilo("train", data, "-o", model, "--epochs", 1, "--up", "z", "--vertices", 64)
    assert "trained on every identity" in refusal("evaluate", data, "--model", model)
    write_worms(data, 5, 6)
    assert evaluated(tmp_path, data, "--model", model)[0]["identities"] == ["worm_3", "worm_4"]
    assert "'body' model was trained on" in refusal("evaluate", data)
