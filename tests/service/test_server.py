"""A real backend process, over a real socket."""

import numpy as np
import pytest

from blender_addon.client.client import Client, finished
from blender_addon.shared.errors import TransferError
from dilo_backend.model.storage import SHIPPED


def placed(deformed, root):
    return deformed @ root[:, :3, :3].swapaxes(1, 2) + root[:, None, :3, 3]


def test_the_backend_listens_on_loopback_and_lists_its_models(client):
    assert client.address.startswith("tcp://127.0.0.1:")
    assert client.call("hello")["device"] in ("cpu", "cuda")
    assert "body" in [model["name"] for model in client.call("models")["models"]]


def test_encoding_then_decoding_gives_the_template_in_the_meshs_pose(client, walker):
    def width_over_height(vertices):
        codes = client.call("encode", vertices=vertices, faces=walker.faces)
        decoded = client.call("decode", deformation=codes["deformation"], shape=codes["shape"])
        return [np.ptp(each[:, 0]) / np.ptp(each[:, 2]) for each in (decoded["vertices"], vertices)]

    for vertices in (walker.rest, walker.vertices[0]):
        decoded, given = width_over_height(vertices)
        assert decoded == pytest.approx(given, rel=0.1)


def test_chunks_report_progress_and_match_the_python_function(client, meshes, walker, walked):
    job = client.send("bind", **meshes)
    assert [text for text in client.wait(job) if text] == ["Fitting Walker", "Fitting Puppet"]
    replies = [client.call("frames", job=job, vertices=chunk) for chunk in np.split(walker.vertices, [5])]
    assert [reply["done"] for reply in replies] == [5, len(walker.vertices)]
    moved = np.concatenate([placed(reply["deformed"], reply["root"]) for reply in replies])
    np.testing.assert_allclose(moved, walked.vertices, atol=1e-3)


def test_a_request_may_choose_the_route_and_give_landmarks(client, meshes):
    with pytest.raises(TransferError, match="Walker has 1 and Puppet has 0"):
        client.call("bind", **meshes, source_landmarks=np.array([5]))
    assert client.call("bind", **meshes, model="none")["model"] is None


def test_cancel_is_answered_during_a_fit_and_ends_the_job(client, meshes, walker):
    job = client.send("bind", **meshes | {"rest": 1.5 * walker.rest})  # A mesh that is not cached.
    client.call("cancel", job=job)
    with pytest.raises(TransferError, match="cancelled"):
        finished(client.wait(job))
    with pytest.raises(TransferError, match="no job"):
        client.call("frames", job=job, vertices=walker.vertices[:1])


def test_a_job_belongs_to_its_client(client, backend_address, meshes, walker):
    job = client.send("bind", **meshes)
    other = Client(backend_address)
    other.call("cancel", job=job)
    other.close()
    finished(client.wait(job))
    assert client.call("frames", job=job, vertices=walker.vertices[:1])["done"] == 1


@pytest.mark.parametrize(
    ("op", "fields", "cause"),
    [
        ("dance", {}, "no operation 'dance'"),
        ("encode", {}, "needs 'vertices'"),
        ("decode", {"model": "horse"}, "no model 'horse'; it has: body"),
        ("decode", {"model": str(SHIPPED / "body.safetensors")}, "has no model"),
        ("decode", {"deformation": np.zeros(3), "shape": np.zeros(3)}, "'deformation' must be"),
    ],
)
def test_bad_requests_name_the_cause_and_leave_the_backend_running(client, op, fields, cause):
    with pytest.raises(TransferError, match=cause):
        client.call(op, **fields)
    assert client.call("models")["models"]
