"""The add-on's side, when the backend dies, freezes or is not what it should be."""

import signal
import socket
import subprocess
import sys
from contextlib import closing

import msgpack
import pytest
import zmq

from blender_addon.client import backend, own
from blender_addon.client.backend import Connector
from blender_addon.client.client import GREETING, Client, finished
from blender_addon.shared.errors import TransferError
from blender_addon.shared.wire import PROTOCOL


@pytest.fixture(scope="module")
def connector():
    connector = Connector()
    yield connector
    connector.stop()


@pytest.fixture
def stranger(home):
    """A ZeroMQ socket that is no backend, and its address."""
    with zmq.Context.instance().socket(zmq.ROUTER) as router:
        yield router, f"tcp://127.0.0.1:{router.bind_to_random_port('tcp://127.0.0.1')}"


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="Needs a way to freeze a process")
def test_a_frozen_backend_is_ended_and_the_next_try_works(connector, monkeypatch):
    monkeypatch.setattr(own, "FROZEN_SECONDS", 1.5)
    with closing(finished(connector.connect())) as client:
        first = connector.own.process
        first.send_signal(signal.SIGSTOP)
        with pytest.raises(TransferError, match="stopped answering and has been ended"):
            client.call("expressions")
    assert first.poll() is not None

    finished(connector.connect()).close()
    second = connector.own.process
    second.send_signal(signal.SIGSTOP)  # Between two transfers, it is replaced without an error.
    with closing(finished(connector.connect())) as client:
        assert client.call("models")["models"]
    assert second.poll() is not None


def test_a_killed_backend_is_reported_to_whoever_waits_or_sends(connector):
    with closing(finished(connector.connect())) as client:
        connector.own.process.kill()
        for _ in range(2):
            with pytest.raises(TransferError, match="The backend ended with status"):
                client.call("expressions")


def test_a_started_backend_ends_when_blender_is_gone(connector):
    finished(connector.connect()).close()
    connector.own.process.stdin.close()
    assert connector.own.process.wait(30) == 0


def test_a_python_that_cannot_start_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("DILO_PYTHON", str(tmp_path / "python"))
    with pytest.raises(TransferError, match=r"Cannot start the backend with .*python"):
        finished(Connector().connect())


def test_an_address_where_nothing_listens_is_named(monkeypatch):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DILO_ADDRESS", address := f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
        with pytest.raises(TransferError, match=f"{address} is not running"):
            finished(Connector().connect())


def test_what_is_no_address_is_named():
    with pytest.raises(TransferError, match="'render box' is not a backend address"):
        Client("render box")


def test_a_silent_program_is_given_up_on(stranger):
    with closing(Client(stranger[1], timeout=0.1)) as client, pytest.raises(TransferError, match="does not answer"):
        client.call("models")


def test_a_backend_of_another_release_is_refused(stranger):
    router, address = stranger
    with closing(Client(address)) as client:
        router.send_multipart([router.recv_multipart()[0], msgpack.packb({"protocol": PROTOCOL + 1})])
        with pytest.raises(TransferError, match=f"speaks protocol {PROTOCOL + 1} and this side {PROTOCOL}"):
            finished(client.wait(GREETING))


def test_an_open_program_on_the_default_port_is_not_taken_for_the_users_backend(stranger, tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "DEFAULT_ADDRESS", stranger[1])
    monkeypatch.delenv("DILO_ADDRESS")
    monkeypatch.setenv("DILO_PYTHON", str(tmp_path / "python"))
    with pytest.raises(TransferError, match="Cannot start the backend"):
        finished(Connector().connect())
    assert not stranger[0].poll(100)


def test_the_link_imports_neither_bpy_nor_torch():
    check = "import sys, blender_addon.client.backend; print({'bpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
