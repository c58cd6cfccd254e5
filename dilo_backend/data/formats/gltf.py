"""glTF geometry as a viewer shows it before any clip plays: morphed, skinned and placed, and joined into one mesh."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from blender_addon.shared.limits import check_size
from dilo_backend.data.formats.gltf_file import GltfFile
from dilo_backend.data.formats.polygons import Geometry, fans, strips
from dilo_backend.data.mesh import Mesh
from dilo_backend.data.skin import Skin
from dilo_backend.errors import InputError, reading

TRIANGLES, STRIP, FAN = 4, 5, 6
# A node's or an instance's transform, where the file leaves a part of it out.
IDENTITY = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}


@dataclass(frozen=True, eq=False)
class Node:
    """A node's JSON, its parent's index (-1 for a root) and its world transform (4, 4)."""

    fields: dict[str, Any]
    parent: int
    world: np.ndarray


@dataclass(frozen=True, eq=False)
class Part:
    """World-space vertices (V, 3), triangles (F, 3), and the nodes (V, N) that each vertex follows by `weights`."""

    vertices: np.ndarray
    faces: np.ndarray
    nodes: np.ndarray
    weights: np.ndarray


def read_gltf(path: Path) -> Geometry:
    """Return the vertices and triangles of the default scene, in the order of the file's nodes and primitives."""
    file = GltfFile(path)
    return _joined(_parts(file, _nodes(file)))


def read_gltf_skin(path: str | Path) -> Skin:
    """Return `read_gltf`'s mesh with the bones of all its skins, in the file's own axes.

    A mesh with no skin follows the nearest bone above it, or else the first root.
    """
    with reading(path, "a skinned glTF file"):
        file = GltfFile(Path(path))
        nodes = _nodes(file)
        skinned = {joint for skin in file.tree.get("skins", ()) for joint in skin["joints"]}
        if not skinned:
            raise InputError(f"{path} has no skin; export it with its armature")
        bones, bone_of = list[int](), np.full(len(nodes) + 1, -1)  # The last place serves the parent -1.
        for index, node in nodes.items():
            bone_of[index] = len(bones) if index in skinned else bone_of[node.parent]
            bones += [index] * (index in skinned)
        parts = _parts(file, nodes)
        mesh = Mesh(*_joined(parts), name=str(path))
        return Skin(
            mesh.vertices,
            mesh.faces,
            tuple(nodes[bone].fields.get("name", f"node {bone}") for bone in bones),
            bone_of[[nodes[bone].parent for bone in bones]],
            np.array([nodes[bone].world[:3, 3] for bone in bones], np.float32),
            np.vstack([_dense(bone_of[part.nodes].clip(0), part.weights, len(bones)) for part in parts]),
        )


def _nodes(file: GltfFile) -> dict[int, Node]:
    """Return every node by its index, each after its parent."""
    listed, nodes = file.tree.get("nodes", []), dict[int, Node]()
    children = {child for fields in listed for child in fields.get("children", ())}
    pending = [(index, -1, np.eye(4)) for index in reversed(range(len(listed))) if index not in children]
    while pending:
        index, parent, above = pending.pop()
        if index in nodes:
            raise ValueError(f"its node {index} has two parents")
        nodes[index] = Node(listed[index], parent, above @ _transform(listed[index]))
        pending += [(child, index, nodes[index].world) for child in reversed(listed[index].get("children", ()))]
    if len(nodes) < len(listed):
        raise ValueError("some of its nodes are their own ancestors")
    return nodes


def _transform(fields: dict[str, Any]) -> np.ndarray:
    """Return the matrix (4, 4) of a node's `matrix`, or of its translation, quaternion and scale."""
    if "matrix" in fields:
        return np.reshape(fields["matrix"], (4, 4)).T
    translation, quaternion, scale = (np.array(fields.get(name, value), float) for name, value in IDENTITY.items())
    quaternion /= np.linalg.norm(quaternion)
    cross, matrix = np.cross(np.eye(3), quaternion[:3]), np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = (np.eye(3) + 2 * quaternion[3] * cross + 2 * cross @ cross) * scale, translation
    return matrix


def _shown(file: GltfFile, nodes: dict[int, Node]) -> list[int]:
    """Return the indices of the visible nodes of the default scene that have a mesh."""
    scenes, shown = file.tree.get("scenes"), set[int]()
    roots = set(scenes[file.tree.get("scene", 0)].get("nodes", ()) if scenes else nodes)
    for index, node in nodes.items():
        visible = node.fields.get("extensions", {}).get("KHR_node_visibility", {}).get("visible", True)
        if visible and (node.parent in shown or (index in roots and node.parent not in roots)):
            shown.add(index)
    return sorted(index for index in shown if "mesh" in nodes[index].fields)


def _parts(file: GltfFile, nodes: dict[int, Node]) -> list[Part]:
    drawn = [
        (index, instance, primitives)
        for index in _shown(file, nodes)
        for instance in _instances(file, nodes[index])
        for primitives in _by_vertices(file.tree["meshes"][nodes[index].fields["mesh"]])
    ]
    count = sum(file.count(primitives[0]["attributes"]["POSITION"]) for *_, primitives in drawn)
    check_size(str(file.path), InputError, vertices=count)
    return [_part(file, nodes, *each) for each in drawn]


def _instances(file: GltfFile, node: Node) -> Iterator[np.ndarray]:
    """Yield the world transform (4, 4) of each copy of a node's mesh."""
    attributes = node.fields.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes", {})
    columns = {name.lower(): file.array(accessor) for name, accessor in attributes.items()}
    for row in zip(*columns.values(), strict=True) if columns else [()]:
        yield node.world @ _transform(dict(zip(columns, row, strict=True)))


def _by_vertices(mesh: dict[str, Any]) -> list[list[dict[str, Any]]]:
    """Group a mesh's primitives by their positions, which those of several materials may share."""
    groups: dict[int, list[dict[str, Any]]] = {}
    for primitive in mesh["primitives"]:
        if "POSITION" in primitive["attributes"]:
            groups.setdefault(primitive["attributes"]["POSITION"], []).append(primitive)
    return list(groups.values())


def _part(file: GltfFile, nodes: dict[int, Node], index: int, world: np.ndarray, primitives: list[dict]) -> Part:
    fields, attributes = nodes[index].fields, primitives[0]["attributes"]
    points = file.array(attributes["POSITION"]).astype(float)
    morph_weights = fields.get("weights", file.tree["meshes"][fields["mesh"]].get("weights", ()))
    for weight, target in zip(morph_weights, primitives[0].get("targets", ()), strict=False):
        if weight and "POSITION" in target:
            points += float(weight) * file.array(target["POSITION"])
    faces = np.vstack([_triangles(file, primitive, len(points)) for primitive in primitives])
    if "skin" in fields and "JOINTS_0" in attributes:
        # The specification has a skinned mesh ignore its own node's transform.
        skin = file.tree["skins"][fields["skin"]]
        joints, weights = _influences(file, attributes)
        transforms = np.array([nodes[joint].world for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            transforms = transforms @ file.array(skin["inverseBindMatrices"])[: len(transforms)].reshape(
                -1, 4, 4
            ).swapaxes(1, 2)
        followed = np.array(skin["joints"])[joints]
    else:
        joints, weights, transforms = np.zeros((len(points), 1), int), np.ones((len(points), 1)), world[None]
        followed = joints + index
    vertices = np.zeros_like(points)
    for joint, weight in zip(joints.T, weights.T, strict=True):
        moved = np.einsum("vij,vj->vi", transforms[joint, :3, :3], points) + transforms[joint, :3, 3]
        vertices += weight[:, None] * moved
    mirrored = np.median(np.linalg.det(transforms)[joints[:, 0]]) < 0
    return Part(vertices, faces[:, ::-1] if mirrored else faces, followed, weights)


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


def _joined(parts: list[Part]) -> Geometry:
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    faces = [part.faces + start for part, start in zip(parts, starts, strict=False)]
    return np.vstack([np.zeros((0, 3)), *(part.vertices for part in parts)]), np.vstack([np.zeros((0, 3), int), *faces])


def _dense(bones: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Return weights (V, K) from each vertex's bones (V, N), which may repeat, and their weights (V, N)."""
    dense = np.zeros((len(bones), count), np.float32)
    np.add.at(dense, (np.arange(len(bones))[:, None], bones), weights)
    return dense
