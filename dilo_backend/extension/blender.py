"""Running the user's Blender, to install the extension or to try it."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from blender_addon.shared.pythons import START_SECONDS, clean_environment
from dilo_backend.errors import InputError
from dilo_backend.extension import EXTENSION_ID, MIN_BLENDER
from dilo_backend.extension.build import build

VERDICT = "DiLO says: "
# Blender exits with 0 after many failures, so the script's own word counts.
TRIAL = f"""
import bpy, sys
try:
    name = next((each for each in bpy.context.preferences.addons.keys() if each.endswith(".{EXTENSION_ID}")), None)
    if name not in sys.modules:
        raise RuntimeError("The add-on is not installed and enabled; run 'dilo addon install'")
    bpy.ops.dilo.start_backend()
    print("{VERDICT}ok")
except RuntimeError as problem:
    print("{VERDICT}" + str(problem).removeprefix("Error: "))
"""


@dataclass(frozen=True)
class Blender:
    program: str

    @classmethod
    def find(cls, name: str) -> "Blender":
        if not (program := shutil.which(name)):
            raise InputError(f"There is no program '{name}'; give Blender's path with --blender")
        return cls(program)

    def version(self) -> tuple[int, ...]:
        if not (found := re.search(r"^Blender (\d+)\.(\d+)\.(\d+)", self._run("--version"), re.MULTILINE)):
            raise InputError(f"{self.program} is not Blender, or does not start")
        return tuple(map(int, found.groups()))

    def check_takes_extensions(self) -> None:
        if (version := self.version()) < MIN_BLENDER:
            raise InputError(
                "{} is Blender {}.{}, and extensions need {}.{}; ".format(self.program, *version[:2], *MIN_BLENDER)
                + "name a newer one with --blender, or use 'blender -P scripts/panel.py' in a checkout"
            )

    def install(self) -> None:
        with TemporaryDirectory(prefix="dilo-") as scratch:
            build(archive := Path(scratch) / "dilo.zip", linked=True)
            self._run("--command", "extension", "install-file", "--repo=user_default", "--enable", str(archive))

    def try_addon(self) -> None:
        """Have the add-on reach its backend, under the user's own preferences."""
        output = self._run("--background", "--python-expr", TRIAL)
        verdict = found[1].strip() if (found := re.search(f"^{VERDICT}(.*)", output, re.MULTILINE)) else _last(output)
        if verdict != "ok":
            raise InputError(f"In {self.program}: {verdict}")

    def _run(self, *words: str) -> str:
        try:
            done = subprocess.run(
                [self.program, *words],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                env=clean_environment(),
                timeout=2 * START_SECONDS,
            )
        except subprocess.TimeoutExpired as problem:
            raise InputError(f"{self.program} did not finish within {problem.timeout:.0f} seconds") from problem
        if done.returncode:
            raise InputError(f"{self.program} ended with status {done.returncode}: {_last(done.stdout)}")
        return done.stdout


def _last(output: str) -> str:
    return output.strip().rpartition("\n")[2]
