"""Who gets in. Every backend here listens on loopback."""

import json
import os
import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from blender_addon.client import backend
from blender_addon.client.backend import Connector
from blender_addon.client.client import finished
from blender_addon.shared.access import Key
from blender_addon.shared.errors import TransferError
from dilo_backend.errors import InputError
from dilo_backend.model.storage import SHIPPED
from dilo_backend.service.authentication import Authenticator
from tests.commands import dilo, refusal
from tests.service.serving import SHUT_OUT, greet, serving


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studio") / "clés"
    dilo("keygen", folder, "ann", "bo")
    return folder


@pytest.fixture(scope="module")
def locked(keys):
    models = keys.parent / "my models"
    models.mkdir()
    shutil.copy(SHIPPED / "body.safetensors", models / "héros.SAFETENSORS")
    (models / "notes.txt").write_text("Not a model")
    (models / "broken.safetensors").write_text("Nor this")
    with serving("--keys", keys, "--models", models) as (_, address):
        yield address


def test_the_add_ons_backend_lets_in_only_its_password(backend_address, client):
    assert greet(backend_address)["device"]
    assert "@" not in client.address
    for address in (client.address, client.address.replace("//", "//guess@")):
        with pytest.raises(TransferError, match=SHUT_OUT):
            greet(address)


def test_an_allowed_key_gets_in_and_finds_the_folders_models(keys, locked, monkeypatch):
    monkeypatch.setenv("DILO_ADDRESS", locked)
    monkeypatch.setenv("DILO_KEY", str(keys / "ann.key"))
    connector = Connector()
    with closing(finished(connector.connect())) as client:
        assert [model["name"] for model in client.call("models")["models"]] == ["body", "face", "quadruped", "héros"]
    assert (connector.own, connector.greeting["address"]) == (None, locked)


def test_no_key_a_strangers_and_one_for_another_server_are_shut_out(keys, locked, tmp_path):
    dilo("keygen", tmp_path, "eve")
    ann, eve = Key.read(keys / "ann.key"), Key.read(tmp_path / "eve.key")
    for key in (None, eve, replace(eve, server=ann.server), replace(ann, server=eve.server)):
        with pytest.raises(TransferError, match=SHUT_OUT):
            greet(locked, key=key)


def test_clients_are_added_and_removed_while_the_backend_runs(keys, locked):
    dilo("keygen", keys, "cy")
    key = Key.read(keys / "cy.key")
    assert greet(locked, key=key)["device"]
    (keys / "allowed" / "cy").unlink()
    with pytest.raises(TransferError, match=SHUT_OUT):
        greet(locked, key=key)


def test_keys_are_private_and_never_overwritten(keys):
    before = (keys / "ann.key").read_bytes()
    assert "already has a client 'ann'" in refusal("keygen", keys, "ann")
    for name in ("server", "../up"):
        assert "cannot name" in refusal("keygen", keys, name)
    assert (keys / "ann.key").read_bytes() == before
    assert os.name == "nt" or {path.stat().st_mode & 0o777 for path in keys.glob("*.key")} == {0o600}


@pytest.mark.parametrize("host", ["0.0.0.0", "*", "eth0", "192.0.2.1"])
def test_listening_beyond_loopback_needs_keys(host, keys):
    """An authenticator opens no socket."""
    with pytest.raises(InputError, match="needs --keys"):
        Authenticator(host)
    assert Authenticator(host, keys=keys).host == host


def test_no_mesh_goes_to_another_machine_without_a_key(monkeypatch):
    monkeypatch.setattr(backend, "Client", None)  # No socket may be opened.
    monkeypatch.setenv("DILO_ADDRESS", "tcp://127.0.0.1@render-box:5000")
    with pytest.raises(TransferError, match="needs a key file"):
        finished(Connector().connect())


def test_a_key_file_survives_an_editor_and_a_wrong_one_is_named(keys, tmp_path):
    path, fields = tmp_path / "sent.key", json.loads((keys / "bo.key").read_text())
    path.write_text(json.dumps(fields, indent=2), encoding="utf-8-sig", newline="\r\n")
    assert Key.read(path) == Key.read(keys / "bo.key")
    for text, cause in (
        (json.dumps(fields | {"format_version": 2}), "newer release"),
        (json.dumps(fields | {"secret": "short"}), "not a key file"),
        ("[1]", "not a key file"),
        ("", "not a key file"),
    ):
        path.write_text(text)
        with pytest.raises(TransferError, match=rf"sent\.key .*{cause}"):
            Key.read(path)
