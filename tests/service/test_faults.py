"""Bad messages, many clients and clients that vanish, against one real backend process."""

import re
import socket
import struct
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from blender_addon.client import backend
from blender_addon.client.client import Client, finished
from blender_addon.client.own import OwnBackend
from blender_addon.shared.access import Key, user_key_file
from blender_addon.shared.errors import TransferError
from blender_addon.shared.limits import MAX_MESSAGE_BYTES
from blender_addon.shared.wire import MAX_HEADER_BYTES, PROTOCOL, pack, unpack
from dilo_backend.service.authentication import Authenticator, make_keys
from dilo_backend.service.server import SWEEP_SECONDS
from tests.commands import refusal
from tests.service.serving import SHUT_OUT, greet, serving

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc")


@pytest.fixture(scope="module")
def served(home):
    with serving() as served:
        yield served


@pytest.fixture(scope="module")
def backend_address(served):
    return served[1]


def exchange(address, frames):
    with zmq.Context.instance().socket(zmq.DEALER) as dealer:
        dealer.rcvtimeo = 60_000
        key = Key.read(user_key_file())
        dealer.curve_serverkey, dealer.curve_publickey = key.server.encode(), key.public.encode()
        dealer.curve_secretkey = key.secret.encode()
        dealer.connect(address)
        dealer.send_multipart(frames)
        while "progress" in (reply := unpack(dealer.recv_multipart())):
            pass
        return reply


def megabytes(process, kind):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return int(status[kind].split()[0]) / 1024


def header(**fields):
    return msgpack.packb({"op": "hello", "id": 1, "protocol": PROTOCOL} | fields)


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([header(protocol=PROTOCOL + 1)], "of the same release"),
        ([b"hello?"], "not msgpack"),
        ([b""], "not msgpack"),
        ([header(id="one")], "needs 'id'"),
        ([pack({"op": "encode", "id": 1, "vertices": np.zeros(6)})[0], b"short"], "shape of 'vertices'"),
        (pack({"op": np.zeros(6), "id": 1}), "needs 'op'"),
        ([header(arrays=[["vertices", "|O", [1]]]), bytes(8)], "each array needs"),
        ([header(op="x" * MAX_HEADER_BYTES)], "the limit is"),
        ([header(op="\0" * (MAX_HEADER_BYTES // 2))], "no operation"),
    ],
    ids=["version", "text", "empty", "id", "truncated", "array for text", "objects", "long header", "long quote"],
)
def test_foreign_messages_get_an_explanation(backend_address, frames, cause):
    assert cause in exchange(backend_address, frames)["error"]


VALUES = st.sampled_from(
    [None, True, -1, 2**63, 0.5, float("nan"), "", "body", "none", b"x", [], [[1]], {"a": 1}]
) | st.builds(np.zeros, st.sampled_from([(), (0,), (3,), (0, 3), (4, 3), (2, 4, 3)]), st.sampled_from(["f4", "i4"]))
OPERATIONS = "encode decode bind frames cancel preview blend sample attention"
FIELDS = (
    "vertices faces model deformation shape job source source_faces target target_faces rest keys strength softness "
    "source_name source_landmarks target_landmarks source_mask target_mask vary count seed"
)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(
    op=st.sampled_from(OPERATIONS.split()),
    odd=st.dictionaries(st.sampled_from(FIELDS.split()), VALUES, max_size=3),
)
def test_fields_of_any_kind_get_a_line_that_names_the_cause(backend_address, op, odd):
    corners, faces = np.eye(3), np.array([[0, 1, 2]])
    # Without the odd fields, indices are out of range, so that no example pays for a fit.
    sound = {"source": corners[None], "source_faces": faces, "target": corners, "target_faces": faces + 1}
    request = {"op": op, "id": 1, "vertices": corners, "faces": faces + 1, **sound, **odd}
    error = exchange(backend_address, pack(request)).get("error", "")
    assert "\n" not in error and not error.startswith("The backend failed")


@on_linux
def test_a_frame_past_the_limit_is_refused_on_its_length_alone(request):
    request.addfinalizer((own := OwnBackend()).stop)
    process, address = own.process, finished(own.address())
    password, port = re.fullmatch(r"tcp://(.*)@.*:(.*)", address).groups()
    before = megabytes(process, "VmPeak")
    hello = b"\x05HELLO\x01u" + bytes([len(password)]) + password.encode()
    initiate = b"\x08INITIATE\x0bSocket-Type" + struct.pack("!I", 6) + b"DEALER"
    with socket.create_connection(("127.0.0.1", int(port)), timeout=30) as peer:
        # By ZeroMQ's RFCs 23 and 24: the greeting, the handshake, and the start of a long frame.
        peer.sendall((b"\xff" + bytes(8) + b"\x7f\x03\x00PLAIN").ljust(64, b"\0"))
        for command, answer in ((hello, b"WELCOME"), (initiate, b"ROUTER")):
            peer.sendall(bytes([4, len(command)]) + command)
            heard = b""
            while answer not in heard:
                heard += (part := peer.recv(4096))
                assert part
        peer.sendall(b"\x02" + struct.pack("!Q", MAX_MESSAGE_BYTES + 1))
        assert peer.recv(4096) == b""
    assert megabytes(process, "VmPeak") - before < 1000
    assert greet(address)["device"]


def test_a_request_past_the_limit_is_refused_before_it_is_copied(client):
    with pytest.raises(TransferError, match=f"the limit is {MAX_MESSAGE_BYTES:,}"):
        client.send("encode", vertices=np.broadcast_to(0.0, (10**12, 3)))
    assert client.call("models")["models"]


def test_a_long_job_stalls_neither_status_requests_nor_another_client(client, backend_address, meshes):
    job = client.send("bind", **meshes)
    steps = client.wait(job)
    next(text for text in steps if text)
    assert client.call("hello")["jobs"]
    with closing(Client(backend_address)) as other:
        size = next(model for model in other.call("models")["models"] if model["name"] == "body")
        codes = {name: np.zeros(size[f"{name}_size"]) for name in ("deformation", "shape")}
        assert len(other.call("decode", **codes)["vertices"])
    # Only a job that is still running can be cancelled.
    client.call("cancel", job=job)
    with pytest.raises(TransferError, match="cancelled"):
        finished(steps)


def test_two_clients_at_once_each_get_their_own_result(client, backend_address, meshes, walker):
    with closing(Client(backend_address)) as other:
        runs = {client: slice(0, 4), other: slice(20, 26)}
        jobs = {each: each.send("bind", **meshes) for each in runs}
        sent = {each: each.send("frames", job=jobs[each], vertices=walker.vertices[runs[each]]) for each in runs}
        replies = {each: finished(each.wait(sent[each])) for each in runs}
    alone = client.call("frames", job=jobs[client], vertices=walker.vertices)
    for each, run in runs.items():
        np.testing.assert_allclose(replies[each]["deformed"], alone["deformed"][run], atol=1e-3)


@on_linux
def test_memory_is_flat_after_a_thousand_requests_with_abandoned_ones(served, meshes, walker):
    process, address = served
    ballast = np.ones(250_000, np.float32)  # A megabyte, so that keeping even one request in ten would show.
    frame = {"vertices": walker.vertices[:1], "ballast": ballast}

    def after(clients):
        for _ in range(clients):
            with closing(Client(address)) as client:
                job = client.send("bind", **meshes, ballast=ballast)
                for _ in range(100):
                    client.send("decode", ballast=ballast)
                client.call("frames", job=job, **frame)
                for _ in range(100):
                    client.send("frames", job=job, **frame)
                client.call("hello")  # They have all arrived. The client leaves without replies or a cancel.
        while greet(address)["jobs"]:
            time.sleep(0.1)
        time.sleep(3 * SWEEP_SECONDS)
        return megabytes(process, "VmRSS")

    warm = after(1)
    assert after(5) - warm < 100


def test_a_port_in_use_is_a_clear_error(backend_address):
    port = backend_address.rpartition(":")[2]
    assert refusal("serve", "--port", port).startswith(f"error: Cannot listen on 127.0.0.1, port {port}")


def test_a_backend_started_by_hand_lets_in_only_the_key_in_its_users_home(backend_address, tmp_path, monkeypatch):
    assert greet(backend_address)["device"]
    assert sys.platform == "win32" or user_key_file().stat().st_mode & 0o777 == 0o600
    own = Key.read(user_key_file())
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    other = replace(Key.read(make_keys(tmp_path, ["bo"])[0]), server=own.server)
    for key in (None, other):
        with pytest.raises(TransferError, match=SHUT_OUT):
            greet(backend_address, key=key)


@pytest.mark.parametrize("user", ["the same", "one without a key", "one with a key"])
def test_a_backend_on_the_default_port_is_used_only_if_the_same_user_runs_it(
    backend_address, tmp_path, monkeypatch, user
):
    monkeypatch.setattr(backend, "DEFAULT_ADDRESS", backend_address)
    monkeypatch.delenv("DILO_ADDRESS")
    monkeypatch.setenv("DILO_PYTHON", str(tmp_path / "python"))
    if user == "the same":
        with closing(finished(backend.Connector().connect())) as client:
            assert client.address == backend_address
        return
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    if user == "one with a key":
        Authenticator("localhost")
    with pytest.raises(TransferError, match="Cannot start the backend"):
        finished(backend.Connector().connect())
