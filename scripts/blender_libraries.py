"""Importing this lets Blender's own Python find what it lacks of pyzmq, msgpack and NumPy, which set-up installed."""

import sys
from importlib.util import find_spec

from scripts.run import blender_libraries

sys.path.append(str(blender_libraries(f"{sys.version_info.major}.{sys.version_info.minor}")))
if not all(map(find_spec, ("zmq", "msgpack", "numpy"))):
    sys.exit("error: Blender's Python lacks pyzmq, msgpack or NumPy; run 'python scripts/run.py setup' first")
