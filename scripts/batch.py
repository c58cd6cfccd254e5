"""Transfer animation or shape keys without Blender's interface. See docs/batch.md, or run it with `-- --help`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import scripts.blender_libraries  # noqa: F401
from blender_addon.batch.command import main

if __name__ == "__main__":
    sys.exit(main())
