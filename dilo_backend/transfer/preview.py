"""Show a match as colours: places that a transfer takes for the same get the same one."""

import numpy as np
import torch
from torch.nn.functional import normalize

from dilo_backend.model.rigged.mannequin import unposed
from dilo_backend.registration.face.register import Face
from dilo_backend.registration.registration import Registration
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.face.chart import chart
from dilo_backend.transfer.face.pipeline import FaceTransfer
from dilo_backend.transfer.pipeline import Transfer
from dilo_backend.transfer.skinning.node_weights import node_weights

# Dark bands across the template's width and height, by which elbows and knees can be compared.
BANDS, BAND_DEPTH = 7, 0.55
UNMATCHED, SIDE_CONTRAST = 0.5, 2.5
# Half the width of a bone on the figure that is coloured, as a share of its size.
THICKNESS = 0.04


def match_colours(transfer: Transfer) -> list[np.ndarray]:
    """The source's (V, 3) and the target's (W, 3)."""
    route = transfer.route
    if isinstance(route, FaceTransfer):
        return [_of_face(each.face) for each in (route.source, route.target)]
    pairing = route.pairing
    return [*map(_of_rig, pairing.rigs)] if pairing.rigs else [*map(_of_body, pairing.registrations())]


def _of_rig(rig: Rig) -> np.ndarray:
    """By each vertex's place on a figure of the skeleton's own proportions."""
    skeleton, clusters = rig.skeleton, rig.surface.clusters
    skin, scenery = torch.from_numpy(rig.weights).float().split(len(skeleton), 1)
    skin = normalize(skin + 1e-9, p=1)
    points, _ = unposed(
        torch.from_numpy(clusters.centres).float(), skin, rig.joints, rig.rotations, rig.reference_joints
    )
    centres, radii = rig.boxes
    within = (points - skin @ (rig.reference_joints + centres)) / (skin @ radii).clamp_min(1e-3)
    # A bone's box on that figure is as long as the bone, and all are of one thickness.
    halves = np.abs(skeleton.middles - skeleton.joints).clip(THICKNESS * np.ptp(skeleton.joints, axis=0).max())
    places = skin.numpy() @ skeleton.middles + within.clamp(-1, 1).numpy() * (skin.numpy() @ halves)
    colours = _colours(places, np.vstack([skeleton.middles - halves, skeleton.middles + halves]))
    colours += scenery.numpy() * (UNMATCHED - colours)
    return colours[clusters.labels[clusters.twin]]


def _of_body(registration: Registration) -> np.ndarray:
    binding, template = node_weights(registration), registration.template.vertices
    return _colours(np.einsum("vk,vki->vi", binding.weights, template[binding.nodes]), template)


def _of_face(face: Face) -> np.ndarray:
    colours = _colours(chart(face).places, face.anatomy.vertices)
    return face.unwelded(colours[None] - UNMATCHED)[0] + UNMATCHED


def _colours(places: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Red grows to the left, green upwards and blue to the back."""
    across, back, up = ((places - template.min(0)) / np.ptp(template, axis=0).clip(1e-9)).clip(0, 1).T
    bands = np.cos(np.pi * BANDS * (np.abs(2 * across - 1) - up)) ** 8
    # Red changes fastest in the middle, where the two legs are close together.
    red = (1 + np.tanh(SIDE_CONTRAST * (2 * across - 1))) / 2
    return (np.stack([red, up, back], 1) ** 2 * (1 - BAND_DEPTH * bands)[:, None]).astype(np.float32)
