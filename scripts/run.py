"""Set up whatever is missing, then run the demo or the tests. Needs Python 3.11 and nothing else.

python scripts/run.py setup | demo | test [pytest arguments]
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PINS = ROOT / "constraints.txt"
# Blender 4.2 to 5.0 bundle the first; later ones and some Linux distributions use the second.
BLENDER_PYTHONS = ("3.11", "3.13")
# What the bpy module links against, and a Debian or Ubuntu server lacks.
SYSTEM_LIBRARIES = "libx11-6 libxrender1 libxfixes3 libxi6 libxext6 libxkbcommon0 libsm6 libice6 libgl1"
# Files of tests side by side, each on one thread, use the cores far better than one test on all of them.
TESTS = ["-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def blender_libraries(python_version: str) -> Path:
    return ENVIRONMENT / "blender" / python_version


def install_packages() -> None:
    stamp = ENVIRONMENT / "installed-from"
    wanted = PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    if not PYTHON.exists():
        if sys.version_info[:2] != (3, 11):
            sys.exit("error: Blender 4.5's Python module needs Python 3.11; run this with python3.11")
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    print(f"Installing into {ENVIRONMENT} ...", flush=True)
    pip, pinned = [str(PYTHON), "-m", "pip", "install", "--quiet"], ["--constraint", str(PINS)]
    subprocess.run([*pip, *pinned, "--editable", ".[dev]"], cwd=ROOT, check=True)
    for version in BLENDER_PYTHONS:
        place = ["--target", str(blender_libraries(version)), "--python-version", version, "--upgrade"]
        # A Linux distribution's Blender may lack NumPy too, and the pinned one is too old for Python 3.13.
        for packages in ([*pinned, "pyzmq", "msgpack"], ["numpy"]):
            subprocess.run([*pip, *place, "--only-binary", ":all:", *packages], check=True)
    stamp.write_bytes(wanted)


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
    jobs = {"setup": ["-m", "dilo_backend", "--help"], "demo": ["-m", "scripts.demo"], "test": TESTS}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    try:
        install_packages()
        install_system_libraries()
    except subprocess.CalledProcessError as problem:
        sys.exit(f"error: set-up failed. {problem}")
    environment = os.environ | (ONE_THREAD if sys.argv[1] == "test" else {})
    return subprocess.run([PYTHON, *jobs[sys.argv[1]], *sys.argv[2:]], cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
