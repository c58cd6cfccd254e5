"""Make the files: a rigged body that goes from one random pose to the next, and another body at any resolution."""

from typing import Any

import bpy
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from blender_addon.scene.compat import mesh_positions
from blender_addon.scene.objects import current_scene, evaluated, triangles
from blender_addon.scene.read.source import read_vertices
from dilo_backend.data.formats.npz import write_npz
from dilo_backend.datasets.bodies.figure import Figure
from dilo_backend.datasets.bodies.poses import angles_to_rotations, random_angles
from scripts.benchmark.in_backend import bodies
from scripts.benchmark.speed.subject import SOURCE, TARGET, Subject, frames_of
from scripts.demo.objects import add_mesh

# The shipped model's training set has seed 0.
SEED = 7
FRAMES_PER_POSE = 24
# In millimetres, as Surface Deform fails to bind to very short edges.
HEIGHT = 1750


def make(subjects: list[Subject]) -> None:
    (source_body, target_body), rng = bodies(2, np.random.default_rng(SEED))
    runs = {run for each in subjects for run in each.runs}
    bpy.ops.wm.read_homefile(use_empty=True)
    source = _rigged(source_body, frames_of(max(runs)).stop, rng)
    rest, faces = mesh_positions(source.data), triangles(source.data)
    for run in runs:
        frames = np.empty((len(frames_of(run)), *rest.shape), np.float32)
        for row, frame in enumerate(frames_of(run)):
            current_scene().frame_set(frame)
            frames[row] = read_vertices(source)
        write_npz(subjects[0].clip(run), vertices=frames, faces=faces, rest=rest)
    for subject in subjects:
        scaled = target_body.vertices * _scale(target_body)
        vertices, faces = _resampled(scaled, _disguised(target_body), subject.vertices, rng)
        write_npz(subject.target, vertices=vertices.astype(np.float32), faces=faces)
        target = add_mesh(TARGET, vertices, faces)
        bpy.ops.wm.save_as_mainfile(filepath=str(subject.scene), copy=True)
        bpy.data.meshes.remove(target.data)


def _scale(figure: Figure) -> float:
    return HEIGHT / np.ptp(figure.vertices[:, 2])


def _disguised(figure: Figure) -> np.ndarray:
    """Faces in another order hide from the transfer that these have the model's own topology."""
    return figure.faces[::-1]


def _rigged(figure: Figure, frames: int, rng: np.random.Generator) -> Any:
    body = add_mesh(SOURCE, figure.vertices * _scale(figure), _disguised(figure))
    rig: Any = bpy.data.objects.new("Rig", bpy.data.armatures.new("Rig"))
    body.modifiers.new("Skin", "ARMATURE").object = rig
    current_scene().collection.objects.link(rig)
    current_scene().view_layers[0].objects.active = rig
    bpy.ops.object.mode_set(mode="EDIT")
    for name, parent, joint, weights in zip(figure.bones, figure.parents, figure.joints, figure.weights.T, strict=True):
        bone, group = rig.data.edit_bones.new(name), body.vertex_groups.new(name=name)
        # Along Y, a bone has the world's axes.
        bone.head, bone.tail = joint * _scale(figure), joint * _scale(figure) + (0, 10, 0)
        bone.parent = rig.data.edit_bones[figure.bones[parent]] if parent >= 0 else None
        for vertex in np.flatnonzero(weights).tolist():
            group.add([vertex], weights[vertex], "REPLACE")
    bpy.ops.object.mode_set(mode="OBJECT")

    poses = angles_to_rotations(figure.bones, random_angles(figure.bones, frames // FRAMES_PER_POSE + 2, rng))
    above = np.concatenate([figure.stance, np.eye(3)[None]])[figure.parents]
    for number, turns in enumerate(above.swapaxes(1, 2) @ poses @ figure.stance):
        for name, (x, y, z, w) in zip(figure.bones, Rotation.from_matrix(turns).as_quat(canonical=True), strict=True):
            rig.pose.bones[name].rotation_quaternion = w, x, y, z
            rig.pose.bones[name].keyframe_insert("rotation_quaternion", frame=number * FRAMES_PER_POSE)
    return body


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
