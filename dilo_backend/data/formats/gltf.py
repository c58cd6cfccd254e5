"""glTF geometry as a viewer shows it before any clip plays: morphed, skinned and placed, and joined into one mesh."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from blender_addon.shared.limits import check_size
from dilo_backend.data.formats.gltf_file import GltfFile
from dilo_backend.data.formats.polygons import Geometry, fans, strips
from dilo_backend.data.hints import Hints
from dilo_backend.data.mesh import Mesh
from dilo_backend.data.skin import Skin, skin_weights
from dilo_backend.errors import InputError, reading
from dilo_backend.geometry.bones.hierarchy import nearest_marked, world_matrices

TRIANGLES, STRIP, FAN = 4, 5, 6
# A node's or an instance's transform, where the file leaves a part of it out.
IDENTITY = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}


@dataclass(frozen=True, eq=False)
class Part:
    """Some `points` (V, 3) and triangles (F, 3) of a `node`'s mesh, with the offsets (V, 3) of its `morphs`.

    The points have `weights` (V, B) on the `followed` nodes (B,), into whose spaces `binds` (B, 4, 4) take them.
    """

    node: int
    points: np.ndarray
    faces: np.ndarray
    morphs: list[int | None]
    morph_weights: np.ndarray
    followed: np.ndarray
    binds: np.ndarray
    weights: sparse.csr_array
    file: GltfFile

    def posed(self, worlds: np.ndarray, morph_weights: np.ndarray | None = None) -> np.ndarray:
        """Return the vertices (V, 3) for all nodes' world transforms (N, 4, 4), and other weights of the morphs."""
        points, shares = self.points, self.morph_weights if morph_weights is None else morph_weights
        for share, accessor in zip(shares, self.morphs, strict=False):
            if share and accessor is not None:
                points = points + float(share) * self.file.array(accessor)
        blend = (self.weights @ (worlds[self.followed] @ self.binds)[:, :3].reshape(-1, 12)).reshape(-1, 3, 4)
        return np.einsum("vij,vj->vi", blend[..., :3], points) + blend[..., 3]


class GltfScene:
    """A file's `nodes` with their `parents` (N,) and `worlds` (N, 4, 4), and the `parts` that its default scene shows.

    `order` lists the nodes depth first, and `bones` those of them that a skin uses.
    """

    def __init__(self, file: GltfFile) -> None:
        self.file, self.nodes = file, file.tree.get("nodes", [])
        self.order, self.parents = _hierarchy(self.nodes)
        self.worlds = world_matrices(np.reshape([transform(node) for node in self.nodes], (-1, 4, 4)), self.parents)
        skinned = {joint for skin in file.tree.get("skins", ()) for joint in skin["joints"]}
        self.bones = [index for index in self.order if index in skinned]
        drawn = [
            (index, instance, primitives)
            for index in self._shown()
            for instance in _instances(file, self.nodes[index])
            for primitives in _by_vertices(file.tree["meshes"][self.nodes[index]["mesh"]])
        ]
        count = sum(file.count(primitives[0]["attributes"]["POSITION"]) for *_, primitives in drawn)
        check_size(str(file.path), InputError, vertices=count)
        self.parts = [self._part(*each) for each in drawn]

    @cached_property
    def geometry(self) -> Geometry:
        """The vertices and triangles, in the order of the file's nodes and primitives."""
        starts = np.cumsum([0, *(len(part.points) for part in self.parts)])
        faces = [part.faces + start for part, start in zip(self.parts, starts, strict=False)]
        vertices = [part.posed(self.worlds) for part in self.parts]
        return np.vstack([np.zeros((0, 3)), *vertices]), np.vstack([np.zeros((0, 3), int), *faces])

    def skeleton(self, bones: list[int]) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
        """Return the names, parents (J,) and joints (J, 3) of the skeleton that some nodes make."""
        names = tuple(str(self.nodes[bone].get("name", f"node {bone}")) for bone in bones)
        return names, self._numbers(bones)[self.parents[bones]], self.worlds[bones, :3, 3]

    def skin(self) -> Skin | None:
        """Return the bones of all skins. A mesh with no skin follows the nearest bone above it, or else the first."""
        if not (self.bones and self.parts):
            return None
        numbers, bones = self._numbers(self.bones).clip(0), sparse.eye_array(len(self.bones), format="csr")
        weights = sparse.vstack([part.weights @ bones[numbers[part.followed]] for part in self.parts], "csr")
        mesh = Mesh(*self.geometry, name=str(self.file.path))
        return Skin(mesh.vertices, mesh.faces, *self.skeleton(self.bones), weights)

    def _numbers(self, bones: list[int]) -> np.ndarray:
        """Return the place in `bones` of the nearest one at or above each node, or -1, as for the node -1."""
        places = np.full(len(self.nodes) + 1, -1)
        places[bones] = np.arange(len(bones))
        return np.append(places[nearest_marked(self.parents, places >= 0)], -1)

    def _shown(self) -> list[int]:
        """Return the indices of the visible nodes of the default scene that have a mesh."""
        scenes, shown = self.file.tree.get("scenes"), set[int]()
        roots = set(scenes[self.file.tree.get("scene", 0)].get("nodes", ()) if scenes else self.order)
        for index in self.order:
            visible = self.nodes[index].get("extensions", {}).get("KHR_node_visibility", {}).get("visible", True)
            if visible and (self.parents[index] in shown or (index in roots and self.parents[index] not in roots)):
                shown.add(index)
        return sorted(index for index in shown if "mesh" in self.nodes[index])

    def _part(self, index: int, instance: np.ndarray, primitives: list[dict[str, Any]]) -> Part:
        file, node, attributes = self.file, self.nodes[index], primitives[0]["attributes"]
        points = file.array(attributes["POSITION"]).astype(float)
        faces = np.vstack([_triangles(file, primitive, len(points)) for primitive in primitives])
        if "skin" in node and "JOINTS_0" in attributes:
            # The specification has a skinned mesh ignore its own node's transform.
            skin = file.tree["skins"][node["skin"]]
            followed, binds = np.array(skin["joints"]), np.eye(4)[None]
            if "inverseBindMatrices" in skin:
                binds = file.array(skin["inverseBindMatrices"])[: len(followed)].reshape(-1, 4, 4).swapaxes(1, 2)
            joints, weights = _influences(file, attributes)
            if joints.max() >= len(followed):
                raise ValueError(f"a vertex follows a joint outside its skin's {len(followed)}")
        else:
            followed, binds = np.array([index]), instance[None]
            joints, weights = np.zeros((len(points), 1), int), np.ones((len(points), 1))
        if np.median(np.linalg.det(self.worlds[followed] @ binds)[joints[:, 0]]) < 0:
            faces = faces[:, ::-1]
        morphs = [target.get("POSITION") for target in primitives[0].get("targets", ())]
        shares = np.array(node.get("weights", file.tree["meshes"][node["mesh"]].get("weights", ())), float)
        matrix = skin_weights(joints, weights, len(followed))
        return Part(index, points, faces, morphs, shares, followed, binds, matrix, file)


def read_gltf(path: Path) -> Mesh:
    """Return the default scene as one mesh in the file's own axes, with any skin among its hints."""
    with reading(path, "a mesh"):
        scene = GltfScene(GltfFile(path))
        return Mesh(*scene.geometry, str(path), hints=Hints(skin=scene.skin()))


def read_gltf_skin(path: str | Path) -> Skin:
    if not (skin := read_gltf(Path(path)).hints.skin):
        raise InputError(f"{path} has no skin; export it with its armature")
    return skin


def transform(fields: dict[str, Any]) -> np.ndarray:
    """Return the matrices (..., 4, 4) of a node's `matrix`, or of its translations, quaternions and scales."""
    if "matrix" in fields:
        return np.reshape(fields["matrix"], (4, 4)).T.astype(float)
    translation, quaternion, scale = (np.array(fields.get(name, value), float) for name, value in IDENTITY.items())
    linear = Rotation.from_quat(quaternion).as_matrix() * scale[..., None, :]
    matrix = np.zeros((*np.broadcast_shapes(linear.shape[:-2], translation.shape[:-1]), 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = linear, translation, 1
    return matrix


def _hierarchy(nodes: list[dict[str, Any]]) -> tuple[list[int], np.ndarray]:
    """Return the nodes' indices depth first, and each one's parent (N,)."""
    parents, children = dict[int, int](), {child for node in nodes for child in node.get("children", ())}
    pending = [(index, -1) for index in reversed(range(len(nodes))) if index not in children]
    while pending:
        index, parent = pending.pop()
        if index in parents:
            raise ValueError(f"its node {index} has two parents")
        parents[index] = parent
        pending += [(child, index) for child in reversed(nodes[index].get("children", ()))]
    if len(parents) < len(nodes):
        raise ValueError("some of its nodes are their own ancestors")
    return list(parents), np.array([parents[index] for index in range(len(nodes))], int)


def _instances(file: GltfFile, node: dict[str, Any]) -> Iterator[np.ndarray]:
    """Yield the transform (4, 4), relative to a node, of each copy of its mesh."""
    attributes = node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes", {})
    columns = {name.lower(): file.array(accessor) for name, accessor in attributes.items()}
    for row in zip(*columns.values(), strict=True) if columns else [()]:
        yield transform(dict(zip(columns, row, strict=True)))


def _by_vertices(mesh: dict[str, Any]) -> list[list[dict[str, Any]]]:
    """Group a mesh's primitives by their positions, which those of several materials may share."""
    groups: dict[int, list[dict[str, Any]]] = {}
    for primitive in mesh["primitives"]:
        if "POSITION" in primitive["attributes"]:
            groups.setdefault(primitive["attributes"]["POSITION"], []).append(primitive)
    return list(groups.values())


def _influences(file: GltfFile, attributes: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return each vertex's joints (V, N) and their weights (V, N), which sum to one."""
    sets = range(sum(name.startswith("JOINTS_") for name in attributes))
    joints = np.hstack([file.array(attributes[f"JOINTS_{each}"]) for each in sets]).astype(int)
    weights = np.hstack([file.array(attributes[f"WEIGHTS_{each}"]) for each in sets]).astype(float)
    # As in three.js, a vertex with no weight follows its first joint.
    weights[~weights.any(1), 0] = 1
    return np.where(weights > 0, joints, 0), weights / weights.sum(1, keepdims=True)


def _triangles(file: GltfFile, primitive: dict[str, Any], count: int) -> np.ndarray:
    corners = file.array(primitive["indices"]).ravel().astype(int) if "indices" in primitive else np.arange(count)
    if corners.max(initial=-1) >= count:
        raise ValueError(f"a primitive points outside its {count} vertices")
    mode = primitive.get("mode", TRIANGLES)
    if mode in (STRIP, FAN):
        return (strips if mode == STRIP else fans)(corners, np.array([len(corners)]))
    return corners[: len(corners) // 3 * 3 if mode == TRIANGLES else 0].reshape(-1, 3)
