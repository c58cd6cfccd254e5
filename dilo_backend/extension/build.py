"""The extension's zip."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import tomli_w

from blender_addon.shared.bundle import BUNDLE, Installed
from blender_addon.shared.output import replacing
from blender_addon.shared.pythons import BLENDER_PYTHONS
from dilo_backend.extension import EXTENSION_ID, MIN_BLENDER
from dilo_backend.extension.wheels import download, installed, package_files, write_own_wheel

# Blender's names for platforms, and the oldest system of each that Blender 4.2 runs on, as a wheel tag.
PLATFORMS = {
    "linux-x64": "manylinux_2_28_x86_64",
    "windows-x64": "win_amd64",
    "windows-arm64": "win_arm64",
    "macos-arm64": "macosx_11_0_arm64",
    "macos-x64": "macosx_11_0_x86_64",
}
LIBRARIES = ["pyzmq", "msgpack"]


def build(output: Path, linked: bool = False) -> None:
    """Write the extension's zip. A `linked` one is for this machine alone, and uses the backend that built it."""
    with replacing(output) as draft, TemporaryDirectory(prefix="dilo-") as scratch:
        wheels, bundle = Path(scratch, "wheels"), Path(scratch, BUNDLE)
        for python in BLENDER_PYTHONS:
            for platform in [None] if linked else PLATFORMS.values():
                download(wheels, LIBRARIES, python, platform)
        download(bundle, ["pip"], BLENDER_PYTHONS[0])  # Set-up gets uv with it, which is 18 MB for each platform.
        write_own_wheel(bundle)
        if linked:
            Installed(sys.executable).write(bundle)
        with ZipFile(draft, "w", ZIP_DEFLATED) as archive:
            archive.writestr("blender_manifest.toml", _manifest(wheels, linked))
            archive.writestr("LICENSE", installed().read_text("licenses/LICENSE") or "")
            for name, content in package_files("blender_addon").items():
                if not name.startswith("batch/"):  # Only scripts/batch.py uses it.
                    archive.writestr(name, content)
            for path in sorted(Path(scratch).glob("*/*")):
                archive.write(path, path.relative_to(scratch))


def _manifest(wheels: Path, linked: bool) -> str:
    project = installed()
    manifest = {
        "schema_version": "1.0.0",
        "id": EXTENSION_ID,
        "type": "add-on",
        "version": project.version,
        "name": "DiLO: Transfer Deformation",
        "tagline": project.metadata["Summary"],
        "tags": ["Animation"],
        "maintainer": "The DiLO for Blender project",
        "license": [f"SPDX:{project.metadata['License-Expression']}"],
        "blender_version_min": ".".join(map(str, MIN_BLENDER)),
        "wheels": [f"./{wheels.name}/{path.name}" for path in sorted(wheels.iterdir())],
        "permissions": {
            "network": "Download PyTorch, or reach a remote backend",
            "files": "Read models and key files, and write training sets",
        },
    }
    return tomli_w.dumps(manifest | ({} if linked else {"platforms": list(PLATFORMS)}))
