import subprocess
import sys

import pytest
import zmq

from blender_addon.errors import TransferError
from blender_addon.link.backend import Connector, OwnBackend
from blender_addon.link.client import Client, finished


def test_a_running_backend_is_used_and_none_is_started(backend_address, monkeypatch):
    monkeypatch.setenv("DILO_ADDRESS", backend_address)
    connector = Connector()
    client = finished(connector.connect())
    client.close()
    assert (client.address, connector.own) == (backend_address, None)


def test_a_started_backend_ends_when_blender_is_gone():
    backend = OwnBackend()
    finished(backend.address())
    backend.process.stdin.close()
    assert backend.process.wait(30) == 0


def test_a_python_that_cannot_start_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("DILO_PYTHON", str(tmp_path / "python"))
    with pytest.raises(TransferError, match=r"Cannot start the backend with .*python"):
        finished(Connector().connect())


def test_a_silent_backend_is_given_up_on():
    with zmq.Context.instance().socket(zmq.ROUTER) as silent:
        client = Client(f"tcp://127.0.0.1:{silent.bind_to_random_port('tcp://127.0.0.1')}", patience=0.1)
        with pytest.raises(TransferError, match="stopped answering"):
            client.call("hello")
        client.close()


def test_the_link_imports_neither_bpy_nor_torch():
    check = "import sys, blender_addon.link.backend; print({'bpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
