"""Skeletons for tests: a motion capture file, and a rig that Rigify generates."""

import addon_utils
import bpy
import numpy as np

from tests.scenes import select

# The end of each of the puppet's last bones, from its joint.
ENDS = {"Head": (0, 0, 0.25), "LeftHand": (0.17, 0, 0), "RightHand": (-0.17, 0, 0)}
ENDS |= dict.fromkeys(("LeftFoot", "RightFoot"), (0, -0.18, -0.06))
# BVH files have Y up, and count in centimetres.
TO_BVH = 100 * np.array([(1, 0, 0), (0, 0, 1), (0, -1, 0)])


def write_bvh(path, figure, angles, rate=30):
    """A clip in which the named bones turn by `angles` (T,), in degrees, about the figure's X axis."""
    count, order = len(next(iter(angles.values()))), []

    def block(bone):
        name, parent = figure.bones[bone], figure.parents[bone]
        order.append(name)
        offset = TO_BVH @ (figure.joints[bone] - (figure.joints[parent] if parent >= 0 else 0))
        channels = "3" if parent >= 0 else "6 Xposition Yposition Zposition"
        lines = [f"{'JOINT' if parent >= 0 else 'ROOT'} {name}", "{", "OFFSET {} {} {}".format(*offset)]
        lines.append(f"CHANNELS {channels} Zrotation Yrotation Xrotation")
        lines += [line for child, above in enumerate(figure.parents) if above == bone for line in block(child)]
        end = ["End Site", "{", "OFFSET {} {} {}".format(*TO_BVH @ ENDS[name]), "}"] if name in ENDS else []
        return [*lines, *end, "}"]

    lines = ["HIERARCHY", *block(0), "MOTION", f"Frames: {count}", f"Frame Time: {1 / rate:.6f}"]
    for frame in range(count):
        turns = [(0, 0, angles[name][frame] if name in angles else 0) for name in order]
        lines.append(" ".join(map(str, np.ravel([TO_BVH @ figure.joints[0], *turns]))))
    path.write_text("\n".join(lines) + "\n")
    return path


def add_rigify_human(figure):
    """Return the rig of Rigify's basic human, fitted to the puppet."""
    addon_utils.enable("rigify", default_set=True)
    bpy.ops.object.armature_basic_human_metarig_add()
    select(metarig := bpy.context.active_object)
    bpy.ops.object.mode_set(mode="EDIT")
    bones, joint = metarig.data.edit_bones, dict(zip(figure.bones, figure.joints, strict=True))
    spine = [(0, 0.01, z) for z in (0.8, 0.88, 0.97, 1.05, 1.3, 1.34, 1.38, 1.63)]
    chains = [(["spine", *(f"spine.00{number}" for number in range(1, 7))], spine)]
    for side, letter, sign in (("Left", "L", 1), ("Right", "R", -1)):
        # Rigify finds the plane of a limb from its bend.
        arm = [
            (0.03 * sign, 0, 1.23),
            joint[f"{side}Arm"],
            joint[f"{side}ForeArm"] + (0, 0.01, 0),
            joint[f"{side}Hand"],
        ]
        leg = [joint[f"{side}UpLeg"], joint[f"{side}Leg"] - (0, 0.01, 0), joint[f"{side}Foot"]]
        toes = [(0.095 * sign, -0.1, 0.02), (0.095 * sign, -0.18, 0.02)]
        chains += [
            (
                [f"{name}.{letter}" for name in ("shoulder", "upper_arm", "forearm", "hand")],
                [*arm, (0.87 * sign, 0, 1.23)],
            ),
            ([f"{name}.{letter}" for name in ("thigh", "shin", "foot", "toe")], [*leg, *toes]),
        ]
        for name in ("breast", "pelvis"):
            bones.remove(bones[f"{name}.{letter}"])
    for names, points in chains:
        for name, head, tail in zip(names, points, points[1:], strict=False):
            bones[name].head, bones[name].tail = head, tail
    bpy.ops.object.mode_set(mode="OBJECT")
    bpy.ops.pose.rigify_generate()
    bpy.data.objects.remove(metarig)
    return bpy.data.objects["rig"]


def rigify_name(bone):
    """The deforming bone for one of the puppet's."""
    trunk = {"Hips": "spine", "LowerBack": "spine.001", "Spine1": "spine.003", "Neck": "spine.004", "Head": "spine.006"}
    limbs = {"Arm": "upper_arm", "ForeArm": "forearm", "Hand": "hand", "UpLeg": "thigh", "Leg": "shin", "Foot": "foot"}
    return f"DEF-{trunk.get(bone) or limbs[bone.removeprefix('Left').removeprefix('Right')] + '.' + bone[0]}"
