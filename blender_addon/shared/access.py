"""How a client shows that it may use a backend, and a backend that it is the one that the client wants."""

import json
import os
import re
from dataclasses import asdict, dataclass
from ipaddress import ip_address
from pathlib import Path

from zmq.utils.z85 import Z85CHARS

from .errors import TransferError

KEY_FORMAT_VERSION = 1
Z85_KEY = f"[{re.escape(Z85CHARS.decode())}]{{40}}"


@dataclass(frozen=True)
class Key:
    """One side's CURVE key pair, and the public key of the server that it is for, all as Z85 text."""

    public: str
    secret: str
    server: str

    @classmethod
    def read(cls, path: Path) -> "Key":
        try:
            fields = dict(json.loads(path.read_bytes()))
            if fields.pop("format_version") > KEY_FORMAT_VERSION:
                raise TransferError(f"{path} was written by a newer release of DiLO; upgrade to use it")
            if not all(re.fullmatch(Z85_KEY, text) for text in fields.values()):
                raise ValueError("A key is damaged")
            return cls(**fields)
        except OSError as problem:
            raise TransferError(f"Cannot read the key file {path}: {problem.strerror}") from problem
        except (ValueError, TypeError, KeyError) as problem:
            raise TransferError(f"{path} is not a key file from 'dilo keygen'") from problem

    def write(self, path: Path) -> None:
        """Write a new file that only this user can read."""
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            json.dump({"format_version": KEY_FORMAT_VERSION, **asdict(self)}, file)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_local(address: str) -> bool:
    return is_loopback(re.sub(r"^.*(://|@)|:\d+$", "", address))


def user_key_file() -> Path:
    """Return the file of the key that a backend started by hand shares with its user's clients."""
    return Path.home() / ".dilo.key"
