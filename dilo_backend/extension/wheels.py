"""The wheels that go into the extension: this backend's own, and others from pip."""

import base64
import csv
import hashlib
import io
import subprocess
import sys
import tomllib
from importlib.metadata import Distribution, distributions
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from blender_addon.shared.pythons import CHECKOUT, IN_CHECKOUT
from dilo_backend.errors import DiloError
from dilo_backend.extension import DISTRIBUTION

WHEEL = "Wheel-Version: 1.0\nGenerator: dilo\nRoot-Is-Purelib: true\nBuild: {build}\nTag: py3-none-any\n"


def installed() -> Distribution:
    """Return the project's distribution in this environment, and not a checkout's egg-info, which lacks the licence."""
    for each in distributions(name=DISTRIBUTION):
        if each.read_text("METADATA"):
            return each
    raise DiloError("DiLO is not installed in this Python; run 'pip install .' in its folder")


def requirements() -> list[str]:
    """Return the backend's requirements without the extras. A checkout's installed metadata may be out of date."""
    if IN_CHECKOUT:
        return tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    return [each for each in installed().requires or [] if "extra ==" not in each]


def package_files(package: str) -> dict[str, bytes]:
    """Return the code and models of one of the project's two packages, by their paths within it."""
    root = Path(__file__).parents[2] / package
    paths = sorted([*root.rglob("*.py"), *root.glob("models/*.safetensors")])
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def write_own_wheel(folder: Path) -> None:
    """Pack the running backend up again, which needs neither a checkout nor a build tool."""
    project = installed()
    info = f"{DISTRIBUTION.replace('-', '_')}-{project.version}"
    files = {
        f"{package}/{name}": content
        for package in ("blender_addon", "dilo_backend")
        for name, content in package_files(package).items()
    }
    kept = ("Metadata-Version", "Name", "Version", "Summary", "License-Expression", "Requires-Python")
    fields = [*((key, project.metadata[key]) for key in kept), *(("Requires-Dist", each) for each in requirements())]
    files[f"{info}.dist-info/METADATA"] = "".join(f"{key}: {value}\n" for key, value in fields).encode()
    for name in ("entry_points.txt", "licenses/LICENSE"):
        files[f"{info}.dist-info/{name}"] = (project.read_text(name) or "").encode()
    # The build tag tells the add-on whether its private environment is from this very code. It starts with a digit.
    build = "0" + hashlib.sha256(b"".join(files.values())).hexdigest()[:8]
    files[f"{info}.dist-info/WHEEL"] = WHEEL.format(build=build).encode()
    record, record_name = io.StringIO(), f"{info}.dist-info/RECORD"
    rows = [(name, f"sha256={_digest(content)}", len(content)) for name, content in files.items()]
    csv.writer(record).writerows([*rows, (record_name, "", "")])
    with ZipFile(folder / f"{info}-{build}-py3-none-any.whl", "w", ZIP_DEFLATED) as wheel:
        for name, content in (files | {record_name: record.getvalue().encode()}).items():
            wheel.writestr(name, content)


def download(folder: Path, packages: list[str], python: str, platform: str | None = None) -> None:
    """Download wheels for a version of Python, on a platform given by its wheel tag or else on this one."""
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", f"--dest={folder}"]
    command += [f"--python-version={python}", *([f"--platform={platform}"] if platform else []), *packages]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = next((line for line in done.stderr.splitlines() if line.startswith("ERROR")), done.stderr.strip())
        raise DiloError(f"pip could not download {' and '.join(packages)} for Python {python}. {cause}")


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
