"""Set up whatever is missing, then run the demo, the batch script or the tests. Needs Python 3.15 and nothing else.

python scripts/run.py setup | demo | lint
python scripts/run.py batch [arguments of batch.py]
python scripts/run.py test [pytest arguments]    (or one suite: test-backend, test-blender, test-lts)
"""

import os
import re
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from blender_addon.shared.pythons import BLENDER_PYTHONS, UV_REQUIREMENT, environment_python, python_exists  # noqa: E402

UV: list[str | Path] = [environment_python(ROOT / ".venv-uv"), "-m", "uv"]
# What the bpy module links against, and a Debian or Ubuntu server lacks.
SYSTEM_LIBRARIES = "libx11-6 libxrender1 libxfixes3 libxi6 libxext6 libxkbcommon0 libsm6 libice6 libgl1"
# These run in Blender's environments, and all other tests in the backend's.
BLENDER_TESTS = (ROOT / "tests" / "addon", ROOT / "tests" / "scripts")
# Files of tests side by side, each on one thread, use the cores far better than one test on all of them.
PYTEST = ["-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
# A test that does take more threads must not spin while it waits for a core.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}


@dataclass(frozen=True)
class Environment:
    folder: Path
    version: str
    packages: tuple[str, ...]

    @property
    def python(self) -> Path:
        return environment_python(self.folder)

    def install(self) -> None:
        """Make it, anew if its Python is gone or of another version, and bring its packages up to date."""
        wanted = f"version_info = {self.version}"
        if not (python_exists(self.python) and wanted in (self.folder / "pyvenv.cfg").read_text("utf-8")):
            print(f"Installing into {self.folder} ...", flush=True)
            # pyenv hides the versions that are not chosen.
            uv("venv", "--clear", "--no-project", "--python", self.version, self.folder, PYENV_VERSION=self.version)
        options = f"--python={self.python}", "--resolution=lowest-direct", "--compile-bytecode"
        uv("pip", "install", *options, *self.packages)


# On Windows, the usual index has only PyTorch's CPU build. UV_TORCH_BACKEND chooses a build on any system.
TORCH = ("--torch-backend=auto",) if os.name == "nt" and "UV_TORCH_BACKEND" not in os.environ else ()
BACKEND = Environment(
    ROOT / ".venv",
    (ROOT / ".python-version").read_text().strip(),
    ("--editable=.[analysis,dataset]", "--group=dev", *TORCH),
)
BLENDER = Environment(ROOT / ".venv-blender", BLENDER_PYTHONS[-1], ("--group=blender",))
LTS = Environment(ROOT / ".venv-lts", BLENDER_PYTHONS[0], ("--group=blender",))
SUITES = {"test-backend": BACKEND, "test-blender": BLENDER, "test-lts": LTS}


def blender_libraries(python_version: str) -> Path:
    """Return the folder of the add-on's libraries, for a Blender executable that runs a script of the checkout."""
    return BACKEND.folder / "blender" / python_version


def runs_in_blender(test: Path) -> bool:
    return any(test.is_relative_to(folder) for folder in BLENDER_TESTS)


def uv(*words: str | Path, **variables: str) -> None:
    subprocess.run([*UV, "--quiet", *words], cwd=ROOT, env=os.environ | variables, check=True)


def install_uv() -> None:
    folder = ROOT / ".venv-uv"
    if not (python_exists(environment_python(folder)) and shutil.which("uv", path=environment_python(folder).parent)):
        venv.create(folder, clear=True, with_pip=True, symlinks=os.name != "nt")
        subprocess.run([environment_python(folder), "-m", "pip", "install", "--quiet", UV_REQUIREMENT], check=True)


def install_system_libraries(blender: Environment) -> None:
    probe = subprocess.run([blender.python, "-c", "import bpy"], capture_output=True, text=True)
    if probe.returncode == 0:
        return
    if not shutil.which("apt-get"):
        sys.exit(f"error: Blender's Python module does not load. It needs X11 and OpenGL libraries.\n{probe.stderr}")
    print(f"Blender's Python module needs system libraries; installing {SYSTEM_LIBRARIES}", flush=True)
    apt = ["apt-get", "-qq"] if os.geteuid() == 0 else ["sudo", "apt-get", "-qq"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "-y", *SYSTEM_LIBRARIES.split()], check=True)


def set_up(*blenders: Environment) -> None:
    install_uv()
    BACKEND.install()
    for version in BLENDER_PYTHONS:
        place = f"--python={BACKEND.python}", f"--python-version={version}", f"--target={blender_libraries(version)}"
        # A Linux distribution's Blender may lack NumPy too.
        uv("pip", "install", *place, "--only-binary=:all:", "--group=addon", "numpy")
    for blender in blenders:
        blender.install()
        install_system_libraries(blender)


def run(environment: Environment, *words: str | Path, folder: Path = ROOT) -> int:
    return subprocess.run([environment.python, *words], cwd=folder).returncode


def lint() -> int:
    """Blender's side is type-checked a second time, against its oldest Python and NumPy."""
    oldest = [f"--python-version={LTS.version}", f"--python-executable={LTS.python}"]
    checks = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]
    checks.append(["mypy", *oldest, "--follow-imports=silent", "blender_addon", "scripts/batch.py", "scripts/panel.py"])
    layers = subprocess.run([BACKEND.python.with_name("lint-imports"), "--no-logo"], cwd=ROOT).returncode
    with ThreadPoolExecutor(2) as pool:
        return max(layers, *pool.map(lambda words: run(BACKEND, "-m", *words), checks))


def test(suites: list[Environment], words: list[str]) -> int:
    """Run each suite. If `words` name tests, each of those goes only to the suites that can run it."""
    named = {word: ROOT / word.partition("::")[0] for word in words if re.match(r"(\./)?tests[/\\].", word)}
    os.environ.update(ONE_THREAD)
    statuses = []
    for suite in suites:
        foreign = {word for word, path in named.items() if runs_in_blender(path) == (suite is BACKEND)}
        if not named or foreign != named.keys():
            statuses.append(run(suite, *PYTEST, *(word for word in words if word not in foreign)))
    # pytest's 5 means that nothing was selected, which is a failure only if it holds for every suite.
    return max((status for status in statuses if status != 5), key=abs, default=5)


def main() -> int:
    match sys.argv[1:]:
        case ["setup"]:
            set_up()
            return run(BACKEND, "-m", "dilo_backend", "--help")
        case ["demo"]:
            set_up(BLENDER)
            return run(BLENDER, "-m", "scripts.demo")
        case ["batch", *words]:
            set_up(BLENDER)
            return run(BLENDER, ROOT / "scripts" / "batch.py", *words, folder=Path.cwd())
        case ["lint"]:
            set_up(LTS)
            return lint()
        case [job, *words] if job == "test" or job in SUITES:
            set_up(BLENDER, LTS)  # The backend's suite installs the extension into both.
            return test([SUITES[job]] if job in SUITES else list(SUITES.values()), words)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as problem:
        sys.exit(f"error: set-up failed. {problem}")
