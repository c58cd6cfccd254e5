"""The `dilo` command. Sub-commands import lazily, so that --help and a refusal of bad input are instant.

Those for set-up import inside their functions: Python 3.12 ignores `__lazy_modules__`, and a GPU image that trains
from source need not have ZeroMQ.
"""

import atexit
import gc
import sys

import typer

from blender_addon.shared.errors import TransferError
from dilo_backend.cli import addon, dataset, doctor, keys, rig, serve, train, transfer
from dilo_backend.cli.analysis import classify, decode, embed, encode, evaluate, explain, interpolate, sample
from dilo_backend.errors import DiloError

app = typer.Typer(
    help="Move animation from one mesh to another, without a rig.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (transfer.transfer, rig.rig, keys.keys, keys.expressions, dataset.dataset, train.train):
    app.command()(command)
app.add_typer(addon.app, name="addon", rich_help_panel="Set-up")
for set_up in (doctor.doctor, serve.serve, serve.keygen):
    app.command(rich_help_panel="Set-up")(set_up)
for analyse in (
    evaluate.evaluate,
    encode.encode,
    decode.decode,
    sample.sample,
    interpolate.interpolate,
    classify.classify,
    explain.explain,
    embed.embed,
):
    app.command(rich_help_panel="Analysis")(analyse)


def main() -> None:
    gc.set_threshold(100_000)  # PyTorch's import makes a million objects, which each pass would walk.
    # Nor need they be walked on the way out, unless training has loaded Triton, which would list them all as leaks.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    try:
        app(prog_name="dilo")
    except (DiloError, TransferError, OSError) as problem:
        sys.exit(f"error: {problem}")
    except MemoryError:
        sys.exit("error: out of memory; use a smaller mesh or a shorter clip")
