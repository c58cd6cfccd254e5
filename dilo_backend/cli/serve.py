import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from blender_addon.link.wire import DEFAULT_HOST, DEFAULT_PORT, READY


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = DEFAULT_PORT,
    host: Annotated[str, Option(help="The address to listen on. Whoever can reach it can use it.")] = DEFAULT_HOST,
    model: Annotated[list[Path] | None, Option(help="A model file to offer too, named after the file.")] = None,
    attached: Annotated[bool, Option("--attached", help="Exit when standard input closes.")] = False,
) -> None:
    """Run the backend that Blender talks to."""
    from dilo_backend.model.storage import load_model, shipped_models
    from dilo_backend.service.operations import Operations
    from dilo_backend.service.server import Server

    models = [load_model(path) for path in [*shipped_models().values(), *(model or [])]]
    server = Server(Operations({each.name: each for each in models}), host, port)
    print(f"{READY}{server.address}", flush=True)
    server.run(until_closed=sys.stdin if attached else None)
