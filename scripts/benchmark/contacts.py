"""Contacts with the passes off and on: python -m scripts.benchmark.contacts SET CLIPS CHARACTER ...

SET is a folder from `dilo dataset --rigged`, with the CHARACTERs. CLIPS is Mesh2Motion's human-base-animations.glb.
The transfer gets bare meshes; the artists' skin weights only say which vertices are which part.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from dilo_backend.cache import Cache
from dilo_backend.data.files import read_clip
from dilo_backend.data.formats.gltf import read_gltf_skin
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.datasets.rigged.store import read_rigged
from dilo_backend.geometry.fields import lengths, mixed
from dilo_backend.geometry.surface import corner_matrix, face_areas, sample_surface, unit
from dilo_backend.model.rigged.canonical import Character, canonical_character
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.transfer.pipeline import Options, transfer
from dilo_backend.transfer.route import routes_for
from scripts.benchmark.clothes import joined, outfits
from scripts.benchmark.layers import stretch, uncovered, winding_numbers
from scripts.demo.walk import CLIP

ACTIONS = ("Walk_Loop", "Sitting_Enter", "Pistol_Reload", "Fixing_Kneeling", "Punch_Cross", "Jump_Land", "Interact")
FRAMES, MEASURED_EVERY = 36, 9
Y_TO_Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]], np.float32)
# As shares of the height: a source's gap that is a contact, and a target's that still is one.
TOUCHING, KEPT = 0.01, 0.015
# A sole stands while none of it moves further than this share of the height, for at least so many frames.
STILL, STANCE_FRAMES = 0.0005, 5
# A stance is held if the target's sole strays less than this share of the height.
HELD = 0.002
CURLED = np.radians(60)
SHOWN, LABELS = (10, 64, 71, 134, 143), ("source", "contacts off", "contacts on")
SAMPLES, PROBES = 12_000, 80


@dataclass(frozen=True)
class Played:
    """A character's frames (T, V, 3), with Z up and the floor where it stands at rest."""

    skeleton: Skeleton
    character: Character
    frames: np.ndarray

    @cached_property
    def height(self) -> float:
        return float(np.ptp(self.character.vertices[:, 2]))

    @cached_property
    def samples(self) -> tuple[np.ndarray, np.ndarray]:
        """Even points (M, S, 3) of the skin in the measured frames, and the bone (S,) that each follows most."""
        rest, faces = self.character.vertices, self.character.faces
        triangles, barycentric = sample_surface(face_areas(rest, faces), SAMPLES)
        reader = corner_matrix(faces[triangles], barycentric, len(rest))
        return mixed(reader, self.frames[::MEASURED_EVERY]), (reader @ self.character.weights).argmax(1)

    def vertices_of(self, bones: np.ndarray) -> np.ndarray:
        return bones[self.character.weights.argmax(1)]


def sunk(played: Played) -> list[float]:
    """Return the share of the forearms and hands that is inside the rest of the body, in each measured frame."""
    skeleton, (points, bones), faces = played.skeleton, played.samples, played.character.faces
    arms = points[:, skeleton.subtrees[skeleton.ends[skeleton.limbs("arm")]].any(0)[bones]][:, :PROBES]
    walls = played.frames[::MEASURED_EVERY, faces[played.vertices_of(~skeleton.in_arm)[faces].all(1)]]
    return [(np.abs(winding_numbers(*each).sum(1)) > 0.5).mean() for each in zip(arms, walls, strict=True)]


def gaps(played: Played) -> np.ndarray:
    """Return each hand's gaps (M, 2, 3) to the other hand, the body and the floor, as shares of the height."""
    skeleton, (points, bones), found = played.skeleton, played.samples, []
    hands, floor = skeleton.subtrees[skeleton.close_ups][:, bones], played.character.vertices[:, 2].min()
    for frame in points:
        body = KDTree(frame[~skeleton.in_arm[bones]], balanced_tree=False)
        left, right = (frame[hand] for hand in hands)
        between = np.min(KDTree(left).query(right)[0], initial=np.inf)
        found.append(
            [
                [between, np.min(body.query(hand)[0], initial=np.inf), hand[:, 2].min(initial=np.inf) - floor]
                for hand in (left, right)
            ]
        )
    return np.divide(found, played.height)


def slides(source: Played, target: Played) -> Iterator[float]:
    """Yield how far the middle of the target's sole strays in each stance of the source's, as a share of the height."""

    def sole(played: Played, foot: int) -> np.ndarray:
        heights = played.character.vertices[:, 2]
        is_low = heights < heights.min() + 0.01 * played.height
        return (
            played.frames[:, is_low & (played.character.vertices[:, 0] * played.skeleton.joints[foot, 0] > 0)]
            / played.height
        )

    for foot in np.flatnonzero(source.skeleton.column("foot")).tolist():
        theirs, own, start = sole(source, foot), sole(target, foot).mean(1), 0
        for end in range(1, len(theirs) + 1):
            if end == len(theirs) or lengths(theirs[end] - theirs[start]).max() > STILL:
                if end - start >= STANCE_FRAMES:
                    yield lengths(own[start:end] - own[start]).max()
                start = end


def curls(played: Played) -> np.ndarray:
    """Return how far (M, F) the end of each finger but the thumb has turned on its hand, or NaN if it has no skin."""
    skeleton, rest, frames = played.skeleton, played.character.vertices, played.frames[::MEASURED_EVERY]

    def turns(bone: int) -> Rotation:
        own = played.character.weights[:, bone] > 0.5
        before = rest[own] - rest[own].mean(0)
        return Rotation.concatenate(
            [Rotation.align_vectors(each[own] - each[own].mean(0), before)[0] for each in frames]
        )

    has_skin, found = (played.character.weights > 0.5).sum(0) > 3, []
    for hand in skeleton.close_ups:
        for finger in np.flatnonzero((skeleton.parents == hand) & (skeleton.column("chain") != "")):
            end = np.flatnonzero(skeleton.subtrees[finger])[-1]
            if not has_skin[[hand, end]].all():
                found.append(np.full(len(frames), np.nan))
                continue
            # A fist turns a fingertip by more than half a turn.
            vectors = (turns(hand).inv() * turns(end)).as_rotvec() * skeleton.mirrors[hand]
            found.append((np.copysign(lengths(vectors), vectors[:, 1]) + CURLED) % (2 * np.pi) - CURLED)
    return np.transpose(found)


def measures(source: Played, target: Played) -> dict[str, list[float]]:
    theirs, own = curls(source), curls(target)
    strays, curled = list(slides(source, target)), (theirs > CURLED) & np.isfinite(own)
    return {
        "sunk": sunk(target),
        "contacts kept": list(gaps(target)[gaps(source) < TOUCHING] < KEPT),
        "worst slide": [max(strays)],
        "stances held": [stray < HELD for stray in strays],
        "curl": list(own[curled] / theirs[curled]),
        "uncovered": uncovered(
            Mesh(target.character.vertices, target.character.faces), target.frames[::MEASURED_EVERY]
        ),
    }


def draw(path: Path, rows: list[Played]) -> None:
    """Save a picture with a row for each clip, by the painter's algorithm."""
    figure = Figure(figsize=(1.7 * len(SHOWN), 2 * len(rows)), layout="constrained")
    view = Rotation.from_euler("z", -25, degrees=True).as_matrix()
    for played, panels, label in zip(rows, figure.subplots(len(rows), len(SHOWN)), LABELS, strict=True):
        for frame, panel in zip(played.frames[list(SHOWN)], panels, strict=True):
            corners = (frame @ view.T / played.height)[played.character.faces]
            corners = corners[np.argsort(-corners[..., 1].mean(1))]
            light = np.abs(unit(np.cross(*np.diff(corners, axis=1).swapaxes(0, 1))) @ (0.35, -0.8, 0.48))
            colours = np.outer(0.3 + 0.7 * light, (0.95, 0.7, 0.45))
            panel.add_collection(PolyCollection(list(corners[..., ::2]), color=colours, linewidth=0.2))
            panel.set(xlim=(-0.5, 0.5), ylim=(-0.02, 1.05), aspect="equal", xticks=[], yticks=[], frame_on=False)
            panel.axhline(0, color="grey", linewidth=0.7)
        panels[0].set_ylabel(label)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("clips", type=Path)
    parser.add_argument("characters", nargs="+")
    parser.add_argument("--picture", type=Path, help="a PNG of the last character")
    arguments = parser.parse_args()
    rigged, routes, cache = read_rigged(arguments.set), routes_for("body"), Cache()
    skeleton, clips = rigged.skeleton, [read_clip(arguments.clips, action) for action in ACTIONS]
    actor = canonical_character(read_gltf_skin(arguments.clips), skeleton, str(arguments.clips))
    runs = [clip.vertices[:FRAMES] @ Y_TO_Z_UP for clip in clips]
    clip = Clip(np.concatenate(runs), actor.faces, actor.vertices)
    source = Played(skeleton, actor, clip.vertices)
    for name in arguments.characters:
        character, found, rows = rigged.characters[name], defaultdict(list), [source]
        mesh, began = Mesh(character.vertices, character.faces), time.process_time()
        # The first transfer fits the meshes, so that the others time the frames.
        transfer(clip, mesh, routes, cache=cache)
        print(f"{name}: first transfer in {time.process_time() - began:.1f} s", flush=True)
        for contacts in (False, True):
            began = time.process_time()
            frames = transfer(clip, mesh, routes, Options(contacts=contacts), cache).vertices
            found[f"seconds for {len(frames)} frames"].append(time.process_time() - began)
            rows.append(Played(skeleton, character, frames))
            for key, values in measures(source, rows[-1]).items():
                found[f"{key} %"].append(100 * np.mean(values or [np.nan]))
        print("  " + "; ".join(f"{key} {off:.2f} to {on:.2f}" for key, (off, on) in found.items()))
    body = read_clip(CLIP).poses()[0]
    for name, garments in outfits(body).items():
        mesh = joined(body, *garments)
        frames = transfer(replace(clip, vertices=clip.vertices[::MEASURED_EVERY]), mesh, routes, cache=cache).vertices
        out = 100 * np.mean(uncovered(mesh, frames) or [np.nan])
        print(f"{name}: uncovered {out:.2f} %; longest edge {stretch(mesh, frames):.1f} times its length")
    if arguments.picture:
        draw(arguments.picture, rows)


if __name__ == "__main__":
    main()
