"""Importing this lets Blender's own Python find what it lacks of pyzmq, msgpack and NumPy, which set-up installed."""

import sys
from importlib.util import find_spec

from scripts.run import blender_libraries

if "bpy" not in sys.modules and not find_spec("bpy"):
    sys.exit("error: this Python has no Blender; run the script with 'blender -P', or 'python scripts/run.py batch'")
sys.path.append(str(blender_libraries(f"{sys.version_info.major}.{sys.version_info.minor}")))
if not all(map(find_spec, ("zmq", "msgpack", "numpy"))):
    sys.exit("error: Blender's Python lacks pyzmq, msgpack or NumPy; run 'python scripts/run.py setup' first")
