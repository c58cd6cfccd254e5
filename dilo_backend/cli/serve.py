import os
import sys
import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from blender_addon.shared.wire import DEFAULT_HOST, DEFAULT_PORT, READY


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = DEFAULT_PORT,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs --keys.")] = DEFAULT_HOST,
    keys: Annotated[Path | None, Option(help="A folder from 'dilo keygen': encrypt, and let in its clients.")] = None,
    models: Annotated[Path | None, Option(help="A folder of models to offer too, named after their files.")] = None,
    model: Annotated[list[Path] | None, Option(help="A single model file, likewise.")] = None,
    attached: Annotated[
        bool, Option("--attached", help="Read the clients' password from standard input, and exit when that closes.")
    ] = False,
) -> None:
    """Run the backend that Blender talks to. Without --keys, it lets in only your own programs on this machine."""
    from dilo_backend.service.authentication import Authenticator

    authenticator = Authenticator(host, sys.stdin.readline().strip() if attached else None, keys)

    from dilo_backend.service.models import offered_models
    from dilo_backend.service.operations import Operations
    from dilo_backend.service.server import Server

    server = Server(Operations(*offered_models(model or [], models)), authenticator, port)
    print(f"{READY}{server.address}", flush=True)
    if attached:
        threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    server.run()


def keygen(
    folder: Annotated[Path, Argument(help="The backend's keys. It is made if it is missing.")],
    clients: Annotated[list[str], Argument(help="A name for each new client.")],
) -> None:
    """Make the keys for a backend that other machines use."""
    from dilo_backend.service.authentication import make_keys

    for name, path in zip(clients, make_keys(folder, clients), strict=True):
        print(f"Give {path} to {name} alone")
    print(f"Start the backend with --keys {folder} and --host")


def _exit_when_input_closes() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    os._exit(0)  # Nothing needs saving, and a running fit need not finish.
