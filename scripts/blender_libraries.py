"""Importing this lets Blender's own Python find pyzmq and msgpack, which set-up installed for it."""

import sys
from importlib.util import find_spec

from scripts.run import blender_libraries

sys.path.append(str(blender_libraries(f"{sys.version_info.major}.{sys.version_info.minor}")))
if not (find_spec("zmq") and find_spec("msgpack")):
    sys.exit("error: Blender's Python lacks pyzmq or msgpack; run 'python scripts/run.py setup' first")
