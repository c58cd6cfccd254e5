"""Who may connect: those with a password or an allowed key, or else the user who started the backend."""

import hmac
import re
from contextlib import suppress
from pathlib import Path

import zmq
from zmq.utils import z85

from blender_addon.shared.access import Key, is_loopback, user_key_file
from dilo_backend.errors import InputError

# ZeroMQ asks here about each new connection (RFC 27).
ZAP = "inproc://zeromq.zap.01"
SERVER_KEY, ALLOWED = "server.key", "allowed"


def make_keys(folder: Path, names: list[str]) -> list[Path]:
    """Write and return a key file for each client, and allow it in the server's folder."""
    paths = [folder / f"{name}.key" for name in names]
    for name, path in zip(names, paths, strict=True):
        if not re.fullmatch(r"\w[\w .@-]*", name) or path.name.lower() == SERVER_KEY:
            raise InputError(f"{name!r} cannot name a client's key file; choose another name")
        if path.exists() or (folder / ALLOWED / name).exists() or names.count(name) > 1:
            raise InputError(f"{folder} already has a client '{name}'; remove its files or choose another name")
    (folder / ALLOWED).mkdir(parents=True, exist_ok=True)
    server = _server_key(folder / SERVER_KEY).public
    for name, path in zip(names, paths, strict=True):
        key = Key(*_key_pair(), server)
        key.write(path)
        (folder / ALLOWED / name).write_text(key.public)
    return paths


def _server_key(path: Path) -> Key:
    """Return the key in a file, which is made if it is missing."""
    public, secret = _key_pair()
    with suppress(FileExistsError):
        Key(public, secret, server=public).write(path)
    return Key.read(path)


def _key_pair() -> tuple[str, str]:
    public, secret = zmq.curve_keypair()
    return public.decode(), secret.decode()


class Authenticator:
    """Answers ZeroMQ's authentication protocol (ZAP), by a PLAIN password or by CURVE keys."""

    def __init__(self, host: str, password: str | None = None, keys: Path | None = None) -> None:
        if password is not None and (keys or not password):
            raise InputError("--attached takes a password on the first line of standard input, and no --keys")
        if not (keys or is_loopback(host)):
            raise InputError(f"Listening on {host} needs --keys with a folder from 'dilo keygen'")
        self.host = "127.0.0.1" if host == "localhost" else host
        self._password, self._keys = password, keys
        self._key = Key.read(keys / SERVER_KEY) if keys else None if password else _server_key(user_key_file())

    def guard(self, socket: zmq.Socket[bytes]) -> zmq.Socket[bytes]:
        """Secure `socket`, before it binds, and return the ZAP socket. Call `answer` whenever that is readable."""
        requests = socket.context.socket(zmq.REP)
        requests.bind(ZAP)
        if self._key:
            socket.curve_server, socket.curve_secretkey = True, self._key.secret.encode()
        else:
            socket.plain_server = True
        return requests

    def answer(self, requests: zmq.Socket[bytes]) -> None:
        version, number, *_, credential = requests.recv_multipart()
        requests.send_multipart([version, number, b"200" if self._allows(credential) else b"400", b"", b"", b""])

    def _allows(self, credential: bytes) -> bool:
        if self._password:
            return hmac.compare_digest(credential, self._password.encode())
        if not self._keys:  # The user's clients show the very key pair that the backend has.
            return bool(self._key and z85.encode(credential) == self._key.public.encode())
        # Read each time, so that removing a file shuts its client out without a restart.
        for path in (self._keys / ALLOWED).glob("*"):
            with suppress(OSError):
                if path.read_bytes().strip() == z85.encode(credential):
                    return True
        return False
