"""Set up whatever is missing, then run the demo or the tests. Needs Python 3.11 and nothing else.

python scripts/run.py setup | demo | test [pytest arguments]
python scripts/run.py test-newest [pytest arguments]    (in Blender 5.2, which needs Python 3.13 too)
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from blender_addon import BLENDER_PYTHONS  # noqa: E402
from blender_addon.client.settings import environment_python  # noqa: E402

ENVIRONMENT = ROOT / ".venv"
PYTHON = environment_python(ENVIRONMENT)
PINS, PROJECT = ROOT / "constraints.txt", ROOT / "pyproject.toml"
# The newest Blender's module has an environment of its own, without PyTorch: it uses the main one's backend.
NEWEST = ENVIRONMENT / "blender" / "newest"
NEWEST_PACKAGES = "bpy==5.2.* msgpack pytest pytest-timeout pytest-xdist pyzmq rich scipy trimesh"
# What the bpy module links against, and a Debian or Ubuntu server lacks.
SYSTEM_LIBRARIES = "libx11-6 libxrender1 libxfixes3 libxi6 libxext6 libxkbcommon0 libsm6 libice6 libgl1"
# Files of tests side by side, each on one thread, use the cores far better than one test on all of them.
TESTS = ["-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def blender_libraries(python_version: str) -> Path:
    return ENVIRONMENT / "blender" / python_version


def install(environment: Path, pips: list[list[str]]) -> None:
    """Run `pip install` with each list of words, unless just that has been done with the same pins."""
    stamp, python = environment / "installed-from", environment_python(environment)
    wanted = repr(pips).encode() + PINS.read_bytes() + PROJECT.read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing into {environment} ...", flush=True)
    stamp.unlink(missing_ok=True)
    for words in pips:
        subprocess.run([python, "-m", "pip", "install", "--quiet", *words], cwd=ROOT, check=True)
    stamp.write_bytes(wanted)


def install_packages() -> None:
    if not PYTHON.exists():
        if sys.version_info[:2] != (3, 11):
            sys.exit("error: Blender 4.5's Python module needs Python 3.11; run this with python3.11")
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pinned = ["--constraint", str(PINS)]
    pips = [[*pinned, "--editable", ".[dev]"]]
    for version in BLENDER_PYTHONS:
        place = ["--target", str(blender_libraries(version)), "--python-version", version, "--upgrade"]
        place += ["--no-warn-conflicts"]  # pip would compare them with the environment's own.
        # A Linux distribution's Blender may lack NumPy too, and the pinned one is too old for Python 3.13.
        pips += [[*place, "--only-binary", ":all:", *each] for each in ([*pinned, "pyzmq", "msgpack"], ["numpy"])]
    install(ENVIRONMENT, pips)


def install_newest_blender() -> bool:
    """Whether it is there, which it cannot be without its version of Python."""
    version = BLENDER_PYTHONS[-1]
    if not environment_python(NEWEST).exists():
        python = shutil.which(f"python{version}")
        environment = os.environ | {"PYENV_VERSION": version}  # pyenv hides the versions that are not chosen.
        if not python or subprocess.run([python, "-m", "venv", NEWEST], env=environment).returncode:
            shutil.rmtree(NEWEST, ignore_errors=True)
            print(f"Without python{version}, nothing is tested in the newest Blender", file=sys.stderr)
            return False
    install(NEWEST, [["--no-compile", *NEWEST_PACKAGES.split()]])
    return True


def install_system_libraries() -> None:
    probe = subprocess.run([PYTHON, "-c", "import bpy"], capture_output=True, text=True)
    if probe.returncode == 0:
        return
    if not shutil.which("apt-get"):
        sys.exit(f"error: Blender's Python module does not load. It needs X11 and OpenGL libraries.\n{probe.stderr}")
    print(f"Blender's Python module needs system libraries; installing {SYSTEM_LIBRARIES}", flush=True)
    apt = ["apt-get", "-qq"] if os.geteuid() == 0 else ["sudo", "apt-get", "-qq"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "-y", *SYSTEM_LIBRARIES.split()], check=True)


def main() -> int:
    jobs: dict[str, list[str | Path]] = {
        "setup": [PYTHON, "-m", "dilo_backend", "--help"],
        "demo": [PYTHON, "-m", "scripts.demo"],
        "test": [PYTHON, *TESTS],
        "test-newest": [environment_python(NEWEST), *TESTS, "--override-ini=testpaths=tests/addon/test_*.py"],
    }
    if len(sys.argv) < 2 or (job := sys.argv[1]) not in jobs:
        sys.exit(__doc__)
    testing = job.startswith("test")
    try:
        install_packages()
        install_system_libraries()
        if testing and not install_newest_blender() and job == "test-newest":
            return 1
    except subprocess.CalledProcessError as problem:
        sys.exit(f"error: set-up failed. {problem}")
    environment = os.environ | (ONE_THREAD if testing else {})
    return subprocess.run([*jobs[job], *sys.argv[2:]], cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
