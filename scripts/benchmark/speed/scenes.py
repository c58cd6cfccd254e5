"""Make the files: a source that goes from one random pose to the next, and a target at any resolution."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from blender_addon.scene.compat import key_points, mesh_positions
from blender_addon.scene.objects import current_scene, evaluated, triangles
from blender_addon.scene.read.source import read_vertices
from dilo_backend.data.formats.npz import write_npz
from dilo_backend.datasets.bodies.figure import Figure
from dilo_backend.datasets.bodies.poses import angles_to_rotations, random_angles
from scripts.benchmark import heads
from scripts.benchmark.in_backend import animals, bodies
from scripts.benchmark.speed.subject import LONG, SHORT, SOURCE, TARGET, Subject, frames_of
from scripts.demo.objects import add_mesh

# The shipped model's training set has seed 0.
SEED = 7
FRAMES_PER_POSE = 24
POSES = LONG // FRAMES_PER_POSE + 2
# The share of a face's keys that are on in each pose.
ACTIVE = 0.1
# In millimetres, as Surface Deform fails to bind to very short edges.
HEIGHT = 1750


def make(subjects: list[Subject]) -> None:
    (actor, person), rng = bodies(2, np.random.default_rng(SEED))
    for cast in dict.fromkeys(each.case.cast for each in subjects):
        own = [each for each in subjects if each.case.cast == cast]
        bpy.ops.wm.read_homefile(use_empty=True)
        source, (vertices, faces) = _cast(cast, actor, person, np.random.default_rng(SEED))
        # Longer clips are played by the panel alone.
        for run in {run for each in own for run in each.runs if run <= SHORT}:
            _write_clip(source, own[0].clip(run), frames_of(run))
        for subject in {each.scene: each for each in own}.values():
            points, polygons = _resampled(vertices, faces, subject.case.vertices, rng)
            write_npz(subject.target, vertices=points.astype(np.float32), faces=polygons)
            target = add_mesh(TARGET, points, polygons)
            bpy.ops.wm.save_as_mainfile(filepath=str(subject.scene), copy=True)
            bpy.data.meshes.remove(target.data)


def _cast(cast: str, actor: Figure, person: Figure, rng: np.random.Generator) -> tuple[Any, tuple[np.ndarray, ...]]:
    """Add an animated source, and return it with the target's vertices and faces."""
    if cast == "faces":
        head = heads.person(1)
        return _talking(heads.person(0), rng), (head.vertices, head.faces)
    if cast == "animals":
        figure, poses, other = animals(POSES, rng)
        return _skinned(figure, _rig("Rig", figure, poses)), (other * _scale(figure), figure.faces)
    poses = angles_to_rotations(actor.bones, random_angles(actor.bones, POSES, rng))
    source = _rig(SOURCE, actor, poses) if cast == "skeleton" else _skinned(actor, _rig("Rig", actor, poses))
    return source, (person.vertices * _scale(person), _disguised(person))


def _write_clip(source: Any, path: Path, frames: range) -> None:
    if source.type == "ARMATURE":
        operators: Any = bpy.ops
        operators.export_anim.bvh(filepath=str(path), frame_start=frames[0], frame_end=frames[-1])
        return
    vertices = []
    for frame in frames:
        current_scene().frame_set(frame)
        vertices.append(read_vertices(source))
    write_npz(path, vertices=vertices, faces=triangles(source.data), rest=mesh_positions(source.data))


def _scale(figure: Figure) -> float:
    return HEIGHT / np.ptp(figure.vertices[:, 2])


def _disguised(figure: Figure) -> np.ndarray:
    """Faces in another order hide from the transfer that these have the model's own topology."""
    return figure.faces[::-1]


def _talking(head: heads.Person, rng: np.random.Generator) -> Any:
    obj = add_mesh(SOURCE, head.vertices, head.faces)
    obj.shape_key_add()
    for name, action in head.actions.items():
        key = obj.shape_key_add(name=name, from_mix=False)
        key_points(key).foreach_set("co", (head.vertices + action).ravel())
        for number, key.value in enumerate(rng.random(POSES) * (rng.random(POSES) < ACTIVE)):
            key.keyframe_insert("value", frame=number * FRAMES_PER_POSE)
    return obj


def _skinned(figure: Figure, rig: Any) -> Any:
    body = add_mesh(SOURCE, figure.vertices * _scale(figure), _disguised(figure))
    body.modifiers.new("Skin", "ARMATURE").object = rig
    for name, weights in zip(figure.bones, figure.weights.T, strict=True):
        group = body.vertex_groups.new(name=name)
        for vertex in np.flatnonzero(weights).tolist():
            group.add([vertex], weights[vertex], "REPLACE")
    return body


def _rig(name: str, figure: Figure, poses: np.ndarray) -> Any:
    """Return an armature that goes through poses (N, K, 3, 3)."""
    rig: Any = bpy.data.objects.new(name, bpy.data.armatures.new(name))
    current_scene().collection.objects.link(rig)
    current_scene().view_layers[0].objects.active = rig
    bpy.ops.object.mode_set(mode="EDIT")
    for own, parent, joint in zip(figure.bones, figure.parents, figure.joints, strict=True):
        bone = rig.data.edit_bones.new(own)
        # Along Y, a bone has the world's axes.
        bone.head, bone.tail = joint * _scale(figure), joint * _scale(figure) + (0, 10, 0)
        bone.parent = rig.data.edit_bones[figure.bones[parent]] if parent >= 0 else None
    bpy.ops.object.mode_set(mode="OBJECT")

    above = np.concatenate([figure.stance, np.eye(3)[None]])[figure.parents]
    for number, turns in enumerate(above.swapaxes(1, 2) @ poses @ figure.stance):
        for own, (x, y, z, w) in zip(figure.bones, Rotation.from_matrix(turns).as_quat(canonical=True), strict=True):
            rig.pose.bones[own].rotation_quaternion = w, x, y, z
            rig.pose.bones[own].keyframe_insert("rotation_quaternion", frame=number * FRAMES_PER_POSE)
    return rig


def _resampled(
    vertices: np.ndarray, faces: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The mesh with about `count` vertices: decimated, or subdivided and then with some triangles split in three."""
    if count < len(vertices):
        body = add_mesh("Dense", vertices, faces)
        body.modifiers.new("Thin", "DECIMATE").ratio = count / len(vertices)
        thinned = read_vertices(body), triangles(evaluated(body).data)
        bpy.data.meshes.remove(body.data)
        return thinned
    while count - len(vertices) > len(faces):
        vertices, faces = trimesh.remesh.subdivide(vertices, faces)[:2]
    split, whole = np.split(rng.permutation(faces), [max(count - len(vertices), 0)])
    middles = len(vertices) + np.arange(len(split)).repeat(3)
    thirds = np.stack([split.ravel(), np.roll(split, -1, 1).ravel(), middles], 1)
    return np.concatenate([vertices, vertices[split].mean(1)]), np.concatenate([whole, thirds])
