"""What becomes of a new shape key whose name is taken."""

import itertools
from collections.abc import Collection, Sequence
from enum import Enum


class Clash(str, Enum):  # noqa: UP042  Blender 3.4 may run on Python 3.10.
    SKIP = "skip"
    REPLACE = "replace"
    RENAME = "rename"


def placed(names: Sequence[str], taken: Collection[str], clash: Clash, bases: Collection[str]) -> dict[str, str]:
    """Return the name on the target of each key that is to be written. Rest shapes, `bases`, are never replaced."""
    used, places = {*taken, *names, *bases}, {}
    for name in names:
        if name in bases or (name in taken and clash == Clash.RENAME):
            places[name] = next(new for n in itertools.count(1) if (new := f"{name}.{n:03}") not in used)
            used.add(places[name])
        elif name not in taken or clash == Clash.REPLACE:
            places[name] = name
    return places


def summary(written: int, skipped: int, target: str, report: str) -> str:
    note = f", {skipped} skipped as it has them already" if skipped else ""
    return f"{written} shape key{'s' * (written != 1)} onto {target}{note}" + (f" ({report})" if report else "")
