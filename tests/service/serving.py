"""A backend as a user starts it, on a free loopback port."""

import subprocess
import sys
from contextlib import closing, contextmanager

from blender_addon.client.client import Client
from blender_addon.shared.wire import READY

SHUT_OUT = "does not accept this client|did not let this client in"


@contextmanager
def serving(*words):
    """Yield its process and its address."""
    command = [sys.executable, "-m", "dilo_backend", "serve", "--port", "0", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().removeprefix(READY).strip()
        finally:
            process.kill()


def greet(address, **options):
    with closing(Client(address, **options)) as client:
        return client.call("hello")
