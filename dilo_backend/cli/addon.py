from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from dilo_backend.errors import InputError

app = Typer(help="Build or install the Blender add-on.", no_args_is_help=True)


@app.command()
def build(output: Annotated[Path, Option("--output", "-o", help="A .zip file.")]) -> None:
    """Make the extension's zip, for Blender 4.2 or later on Linux, Windows and macOS."""
    from dilo_backend.extension import build

    if output.suffix != ".zip" or output.is_dir():
        raise InputError(f"{output} must be a file that ends in .zip")
    build.build(output)
    print(f"Wrote {output}")


@app.command()
def install(blender: Annotated[str, Option(help="Blender's executable.")] = "blender") -> None:
    """Install and enable the add-on in Blender, and point it at this backend."""
    from dilo_backend.extension.blender import Blender

    found = Blender.find(blender)
    found.check_takes_extensions()
    found.install()
    found.try_addon()
    print(f"Installed in {found.program}. Start it again if it is open; the panel is in the 3D viewport's sidebar (N)")
