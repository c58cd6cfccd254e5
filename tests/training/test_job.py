"""Runs that are stopped, resumed, or shared between processes."""

import json
import os
import socket
import subprocess
import sys
import time

import pytest
import tomli_w
import torch
from safetensors.torch import load, save

from dilo_backend.model.storage import load_model
from dilo_backend.training.job import train_to_file
from dilo_backend.training.records.run import Run
from tests.commands import dilo, losses, refusal
from tests.worms import SETTINGS, write_worms

BRIEF = SETTINGS | {"epochs": 4, "encoder_epochs": 4, "checkpoint_seconds": 0, "hold_out": ["worm_0"]}


class Stop(Exception):
    pass


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    # 85 meshes make three batches of 29, which two processes cannot share evenly.
    return write_worms(tmp_path_factory.mktemp("worms"), identities=6, poses=17)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "brief.toml"
    path.write_text(tomli_w.dumps(BRIEF))
    return path


@pytest.fixture(scope="module")
def whole(data, tmp_path_factory):
    """The model of a run that nothing disturbed."""
    path = tmp_path_factory.mktemp("whole") / "model.safetensors"
    train_to_file(data, path, BRIEF | {"checkpoint_seconds": 60})
    return path


def stop_after(steps, data, output, monkeypatch):
    def save(run, checkpoint, original=Run.save):
        if 12 * checkpoint.position.stage + checkpoint.position.step > steps:
            raise Stop
        original(run, checkpoint)

    with monkeypatch.context() as patch, pytest.raises(Stop):
        patch.setattr(Run, "save", save)
        patch.setattr(Run, "report", lambda *_: None)
        train_to_file(data, output, BRIEF)


def assert_same(model, whole):
    torch.testing.assert_close(load_model(model).state_dict(), load_model(whole).state_dict(), atol=0, rtol=0)
    assert losses(model) == losses(whole)


@pytest.fixture
def undrawn(monkeypatch):
    """A picture for every step would take most of the time."""
    monkeypatch.setattr("dilo_backend.training.records.run.draw_curves", lambda *_: None)


@pytest.mark.parametrize("steps", [0, 5, 12, 13, 23], ids=["unsaved", "stage 1", "between", "stage 2", "last"])
def test_a_stopped_run_resumes_to_the_same_model(data, whole, tmp_path, monkeypatch, undrawn, steps):
    stop_after(steps, data, output := tmp_path / "model.safetensors", monkeypatch)
    assert (output.exists(), Run(output).checkpoint.exists()) == (False, steps > 0)
    dilo("train", data, "-o", output, "--resume")
    assert_same(output, whole)
    assert not Run(output).checkpoint.exists()


def test_a_checkpoint_of_the_first_release_resumes(data, whole, tmp_path, monkeypatch, undrawn):
    """It counted the code tables' steps outside its tensors, and knew no keypoint encoder."""
    stop_after(5, data, output := tmp_path / "model.safetensors", monkeypatch)
    path = Run(output).checkpoint
    tensors = load(path.read_bytes())
    header = json.loads(tensors["header"].numpy().tobytes())
    header["format_version"] = 1
    header["counters"] = {key: int(tensors.pop(key)) for key in ("optimiser1.0.step", "optimiser1.1.step")}
    del header["config"]["variety"], header["config"]["size"]["keypoints"]
    path.write_bytes(save(tensors | {"header": torch.tensor(list(json.dumps(header).encode()), dtype=torch.uint8)}))
    dilo("train", data, "-o", output, "--resume")
    assert losses(output) == losses(whole) and load_model(output).keypoints is None


def test_a_killed_process_resumes_to_the_same_model(data, config, whole, tmp_path, undrawn):
    words = ["train", data, "-o", output := tmp_path / "model.safetensors", "--config", config]
    with subprocess.Popen([sys.executable, "-m", "dilo_backend", *words], stderr=subprocess.DEVNULL) as process:
        while not Run(output).history.exists() and process.poll() is None:
            time.sleep(0.02)
        assert "Another run is training" in refusal(*words, "--resume")
        process.kill()
    assert not output.exists()
    dilo(*words, "--resume")
    assert_same(output, whole)
    assert not list(tmp_path.rglob(".dilo-*"))


def test_a_finished_run_is_not_trained_again(data, whole):
    written = whole.stat().st_mtime_ns
    assert "Already finished" in dilo("train", data, "-o", whole, "--resume")
    assert whole.stat().st_mtime_ns == written


def test_a_run_leaves_its_curves_and_validation(whole):
    last = json.loads(Run(whole).history.read_text())["epochs"][-1]
    assert list(last["errors"]) == ["trained", "held-out"] and 0 < last["errors"]["held-out"] < 0.5
    assert Run(whole).curves.read_bytes().startswith(b"\x89PNG")
    assert losses(whole)[3] < losses(whole)[0]


def test_an_unfinished_run_is_neither_lost_nor_mixed_with_another(data, tmp_path, monkeypatch):
    stop_after(2, data, output := tmp_path / "model.safetensors", monkeypatch)
    kept = Run(output).checkpoint.read_bytes()
    assert "add --resume" in refusal("train", data, "-o", output)
    assert "epochs is 4, not 9" in refusal("train", data, "-o", output, "--resume", "--epochs", 9)
    assert "In the unfinished run" in refusal("train", data, "-o", output, "--resume", "--preset", "face")
    other = write_worms(tmp_path / "other", identities=3, poses=4)
    assert "not those of the unfinished run" in refusal("train", other, "-o", output, "--resume")
    assert Run(output).checkpoint.read_bytes() == kept
    Run(output).checkpoint.write_bytes(kept[:100])
    assert "cannot be read as a checkpoint" in refusal("train", data, "-o", output, "--resume")


def test_bad_options_are_refused_and_leave_nothing(data, config, tmp_path):
    before, output = config.read_bytes(), tmp_path / "model.safetensors"
    assert "is no model to replace" in refusal("train", data, "-o", config)
    assert "named like a mesh" in refusal("train", data, "-o", data / "worm_1" / "poses.npz")
    assert "no preset 'hand'" in refusal("train", data, "-o", output, "--preset", "hand")
    assert "at least 1" in refusal("train", data, "-o", output, "--epochs", 0)
    assert "one or the other" in refusal("train", data, "-o", output, "--epochs", 2, "--minutes", 1)
    assert "too few" in refusal("train", write_worms(tmp_path / "few", identities=3, poses=1), "-o", output)
    assert (config.read_bytes(), list(tmp_path.iterdir())) == (before, [tmp_path / "few"])


def test_two_processes_go_on_from_a_checkpoint_as_one_would(data, tmp_path, monkeypatch, undrawn):
    # On the CPU, as each process would need a GPU of its own.
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    train_to_file(data, whole := tmp_path / "whole.safetensors", BRIEF | {"checkpoint_seconds": 60})
    stop_after(2, data, output := tmp_path / "model.safetensors", monkeypatch)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (slower := tmp_path / "rarely.toml").write_text("checkpoint_seconds = 60")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    done = subprocess.run(
        [
            *torchrun,
            f"--master-port={port}",
            "-m",
            "dilo_backend",
            "train",
            data,
            "-o",
            output,
            "--resume",
            "--config",
            slower,
        ],
        capture_output=True,
        text=True,
        env=os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]},
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote") == 1
    shared, alone = load_model(output), load_model(whole)
    # Stage 1 is the same sum in another order. In stage 2 each process normalises its own share of a batch.
    torch.testing.assert_close(shared.example_deformations, alone.example_deformations, atol=2e-4, rtol=0)
    torch.testing.assert_close(shared.shape_mean, alone.shape_mean, atol=2e-4, rtol=0)
    assert losses(output)[:4] == pytest.approx(losses(whole)[:4], rel=1e-3)
    assert losses(output)[4:] == pytest.approx(losses(whole)[4:], rel=0.1)
    assert losses(output)[4:] != losses(whole)[4:]
