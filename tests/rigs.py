"""The puppet with rigs as artists and capture systems make them, and the true answer for each."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from dilo_backend import Clip, Hints, Mesh
from dilo_backend.data.skin import Skin
from scripts.demo.puppet import puppet

FIGURE = puppet(2)
HEIGHT = np.ptp(FIGURE.vertices[:, 2])
Y_UP = Rotation.from_euler("x", -90, degrees=True).as_matrix()
# Each bone's rotation (T, K, 3, 3) relative to its parent, from the T-pose.
POSES = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.3, (4, len(FIGURE.bones), 3))).as_matrix()


def in_pose(figure, **degrees):
    """The figure modelled with some bones turned about Y, and their twins the other way."""
    leans = np.tile(np.eye(3), (len(figure.bones), 1, 1))
    for bone, (name, parent) in enumerate(zip(figure.bones, figure.parents, strict=True)):
        angle = degrees.get(name.removeprefix("Left").removeprefix("Right"), 0) * (-1 if "Right" in name else 1)
        leans[bone] = leans[max(parent, 0)] @ Rotation.from_euler("y", angle, degrees=True).as_matrix()
    return figure.restyled(np.ones((len(leans), 3)), leans, np.zeros((len(leans), 3)))


def skin_of(figure):
    bones = tuple(figure.bones), np.array(figure.parents), figure.joints
    return Skin(figure.vertices, figure.faces, *bones, sparse.csr_array(figure.weights))


def mesh_of(skin):
    return Mesh(skin.vertices, skin.faces, "puppet", hints=Hints(skin=skin))


def clip_of(figure, poses=POSES):
    return Clip(figure.posed(poses), figure.faces, figure.vertices, "actor", hints=Hints(skin=skin_of(figure)))


def with_bone(skin, name, parent, joint, weights=0.0):
    column = np.broadcast_to(np.reshape(weights, (-1, 1)), (len(skin.vertices), 1))
    kept = skin.weights.toarray() * (1 - column)
    parents, joints = np.append(skin.parents, skin.names.index(parent) if parent else -1), [*skin.joints, joint]
    return replace(skin, names=(*skin.names, name), parents=parents, joints=joints, weights=np.hstack([kept, column]))


def reparented(skin, **parents):
    listed = skin.parents.copy()
    listed[[*map(skin.names.index, parents)]] = [*map(skin.names.index, parents.values())]
    return replace(skin, parents=listed)


def game_rig(figure):
    """A root on the floor with the feet and pole targets, bones of no length, and twist bones in three places."""
    skin = reparented(with_bone(skin_of(figure), "Root", "", (0, 0, 0)), Hips="Root", LeftFoot="Root", RightFoot="Root")
    for side in ("Left", "Right"):
        at = {name.removeprefix(side): joint for name, joint in zip(skin.names, skin.joints, strict=True)}
        on = {name: figure.weights[:, figure.bones.index(side + name)] for name in ("Arm", "ForeArm", "UpLeg")}
        skin = with_bone(skin, f"{side}Pole", "Root", at["Leg"] - (0, 0.6, 0))
        skin = with_bone(skin, f"{side}HipJoint", "Hips", at["Hips"])
        skin = with_bone(skin, f"{side}ArmTwist", f"{side}Arm", (at["Arm"] + at["ForeArm"]) / 2, on["Arm"] / 2)
        skin = with_bone(skin, f"{side}ForeTwist", f"{side}Arm", at["ForeArm"], on["ForeArm"] / 2)
        skin = with_bone(skin, f"{side}LegTwist", f"{side}UpLeg", at["UpLeg"], on["UpLeg"])
        skin = reparented(skin, **{f"{side}ForeArm": f"{side}ArmTwist", f"{side}UpLeg": f"{side}HipJoint"})
    return skin


def transformed(skin, linear, shift=0):
    return replace(skin, vertices=skin.vertices @ linear.T + shift, joints=skin.joints @ linear.T + shift)


def miss(vertices, truth):
    """The mean distance in heights of the puppet, without each frame's shift."""
    gaps = vertices - truth
    return np.linalg.norm(gaps - gaps.mean(1, keepdims=True), axis=2).mean() / HEIGHT


def write_bvh(path, figure, poses, places, names=None, rest=None):
    """Y up and in centimetres, with the root at the origin in the rest pose, in which each bone is turned by `rest`."""
    turns = np.tile(np.eye(3), (len(figure.bones), 1, 1)) if rest is None else rest
    names, order = names or figure.bones, []

    def joint(bone, parent):
        order.append(bone)
        offset = 100 * Y_UP @ turns[parent] @ (figure.joints[bone] - figure.joints[parent]) * (parent >= 0)
        head = f"JOINT {names[bone]}" if parent >= 0 else f"ROOT {names[bone]}"
        channels = "3" if parent >= 0 else "6 Xposition Yposition Zposition"
        own = f"{head}\n{{\nOFFSET {' '.join(map(str, offset))}\nCHANNELS {channels} Zrotation Xrotation Yrotation\n"
        below = [joint(child, bone) for child, above in enumerate(figure.parents) if above == bone]
        end = 100 * Y_UP @ turns[bone] @ np.array((0, -0.15, -0.06) if "Foot" in figure.bones[bone] else (0, 0, 0))
        return own + ("".join(below) or f"End Site\n{{\nOFFSET {' '.join(map(str, end))}\n}}\n") + "}\n"

    hierarchy = joint(0, -1)
    above = np.concatenate([turns, [np.eye(3)]])[figure.parents]
    local = (Y_UP @ above @ poses @ turns.swapaxes(1, 2) @ Y_UP.T)[:, order]
    angles = Rotation.from_matrix(local).as_euler("ZXY", degrees=True, suppress_warnings=True).reshape(len(poses), -1)
    rows = "\n".join(" ".join(map(str, row)) for row in np.hstack([100 * np.array(places) @ Y_UP.T, angles]))
    path.write_text(f"HIERARCHY\n{hierarchy}MOTION\nFrames: {len(poses)}\nFrame Time: 0.033333\n{rows}\n")
    return path
