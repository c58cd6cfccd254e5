"""Write a training set from a folder of rigged characters of any topology.

The binding network learns from the characters themselves. DiLO needs meshes of one topology, so one character is
rebuilt to the proportions of the others, and posed.
"""

from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from blender_addon.shared.output import new_folder
from dilo_backend.data.files import mesh_files, read_mesh
from dilo_backend.data.formats.gltf import read_gltf_skin
from dilo_backend.data.formats.npz import write_npz
from dilo_backend.data.mesh import Mesh
from dilo_backend.data.skin import Skin
from dilo_backend.datasets.rigged.builds import Builder
from dilo_backend.datasets.rigged.generated import GENERATORS
from dilo_backend.datasets.rigged.own_skeleton import OWN, own_skeleton
from dilo_backend.datasets.rigged.pool import Pool
from dilo_backend.datasets.rigged.poses import Poser
from dilo_backend.datasets.rigged.samples import STANDING_SHARE
from dilo_backend.datasets.rigged.store import RiggedSet, pack_of, write_rigged
from dilo_backend.errors import InputError
from dilo_backend.model.rigged.canonical import Character, aimed, canonical_character
from dilo_backend.model.rigged.mannequin import Build, Mannequin, boxes, reposed, unposed
from dilo_backend.model.rigged.skeleton import Skeleton, load_skeleton
from dilo_backend.progress import track

GENERATED_PACK = "generated"
# The name of each identity's first mesh, which is in the skeleton's reference pose.
REFERENCE = "reference"
SKIN_SUFFIXES = (".glb", ".gltf", ".vrm")


def skin_files(folder: Path) -> list[Path]:
    files = [path for path in mesh_files(folder) if path.suffix.lower() in SKIN_SUFFIXES] if folder.is_dir() else []
    if not files:
        raise InputError(f"{folder} is no folder of rigged characters; export them as {' or '.join(SKIN_SUFFIXES)}")
    return files


def gather(
    folder: Path, choice: str | Path, generated: int, others: Path | None, left_out: list[str], seed: int
) -> RiggedSet:
    """Return a folder's characters on a skeleton, after so many generated ones, with the meshes of `others`.

    The `choice` of skeleton is a shipped one's name, a file, or "own".
    """
    paths = [each for each in skin_files(folder) if pack_of(each.stem) not in left_out]
    if not paths and not generated:
        raise InputError(f"All the characters of {folder} are left out")
    rigs = {path: read_gltf_skin(path) for path in track(paths, "Reading characters")}
    skeleton = own_skeleton([*rigs.values()]) if choice == OWN and rigs else load_skeleton(choice)
    characters = {}
    if generated:
        if skeleton.name not in GENERATORS:
            raise InputError(f"Characters can be generated for {' and '.join(GENERATORS)}, not for {skeleton.name}")
        skins = islice(GENERATORS[skeleton.name](np.random.default_rng(seed)), generated)
        for number, skin in zip(track(range(generated), "Generating characters"), skins, strict=True):
            characters[f"{GENERATED_PACK}-{number}"] = canonical_character(skin, skeleton, GENERATED_PACK)
    characters |= {path.stem: canonical_character(skin, skeleton, str(path)) for path, skin in rigs.items()}
    meshes: dict[str, Mesh | Skin] = {path.stem: read_mesh(path) for path in skin_files(others)} if others else {}
    for kind in GENERATORS.keys() - {skeleton.name} if generated else ():
        skins = islice(GENERATORS[kind](np.random.default_rng(seed)), generated // 2)
        meshes |= {f"{kind}-{number}": skin for number, skin in enumerate(skins)}
    strangers = {name: _unrigged(mesh, skeleton) for name, mesh in meshes.items()}
    return RiggedSet(skeleton, characters, strangers)


def write_rigged_set(folder: Path, rigged: RiggedSet, identities: int, poses: int, seed: int) -> None:
    """Fill a new folder with the characters, and with a sub-folder of poses for each of some new identities."""
    with new_folder(folder) as draft:
        write_rigged(draft, rigged)
        write_identities(draft, rigged, identities, poses, seed)


@torch.no_grad()
def write_identities(folder: Path, rigged: RiggedSet, identities: int, poses: int, seed: int) -> None:
    torch.manual_seed(seed)
    skeleton, pool, originals = rigged.skeleton, Pool(rigged), templates(rigged)
    builder, poser = Builder(pool, skeleton), Poser(skeleton)
    mannequins, faces = [mannequin_of(each, skeleton) for each in originals], originals[0].faces
    names = [REFERENCE, *(f"pose {number}" for number in range(1, poses))]
    for identity in track(range(identities), "Generating identities"):
        mannequin, builds = mannequins[identity % len(mannequins)], builder(1)
        # A fifth keep their own build, and a fifth go all the way.
        own, share = mannequin.build, float((torch.rand(()) * 1.66 - 0.33).clamp(0, 1))
        radii = own.radii.lerp(builds.radii[0].where(builds.radii[0] > 0, own.radii), share)
        joints = (own.joints - own.joints[0]).lerp(builds.joints[0], share)
        rotations = poser(torch.rand(poses) < STANDING_SHARE / 2, pool.modelled[builds.donors[0], builder.bone_numbers])
        rotations[0] = torch.eye(3)
        vertices = mannequin.rebuilt(skeleton, Build(joints, radii)).posed(skeleton, rotations)
        # Half precision is exact to a two-thousandth of the height here, and halves a set of gigabytes.
        write_npz(
            folder / f"body_{identity:04}" / "poses.npz", vertices=vertices.half().numpy(), faces=faces, names=names
        )


def templates(rigged: RiggedSet) -> list[Character]:
    """Return the characters of the commonest topology, or else the first character."""
    topologies = [Mesh(each.vertices, each.faces).topology for each in rigged.characters.values()]
    first = topologies[0] if next(iter(rigged.characters)).startswith(GENERATED_PACK) else None
    commonest = first or Counter(topologies).most_common(1)[0][0]
    return [
        each for each, topology in zip(rigged.characters.values(), topologies, strict=True) if topology == commonest
    ]


def mannequin_of(character: Character, skeleton: Skeleton) -> Mannequin:
    """Return a character in the reference pose, at a height of one."""
    height = np.ptp(character.vertices[:, 2])
    joints, weights = torch.from_numpy(character.joints / height), torch.from_numpy(character.weights)
    turns = aimed(skeleton, joints)
    straight = reposed(skeleton, joints, turns.mT)
    vertices = unposed(torch.from_numpy(character.vertices / height), weights, joints, turns, straight)[0]
    owners = weights.argmax(1)
    return Mannequin(vertices, weights, Build(straight, boxes(vertices - straight[owners], owners, len(skeleton))[1]))


def _unrigged(mesh: Mesh | Skin, skeleton: Skeleton) -> Character:
    """A mesh, which may stand any way, with all its weight on the root."""
    vertices = mesh.vertices
    weights = np.eye(len(skeleton), dtype=np.float32)[np.zeros(len(vertices), int)]
    return Character(vertices - vertices.mean(0), mesh.faces, skeleton.joints, weights, np.zeros(len(skeleton), bool))
