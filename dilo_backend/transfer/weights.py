"""Smooth weights that tie a mesh's vertices to the template's nodes, following the mesh's own surface."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from dilo_backend.geometry.graph import adjacency, edge_lengths, laplacian, unique_edges, unique_pairs
from dilo_backend.geometry.surface import corner_matrix, face_areas
from dilo_backend.model.template import Template
from dilo_backend.transfer.match import nearest, oriented_samples, oriented_vertices
from dilo_backend.transfer.registration import Registration

# Lengths are for a surface of area one, on which 0.01 is 13 mm of a person.
WELD_DISTANCE = 1e-5
# Weights are solved on clusters of this size, so a million vertices cost little more than 20,000.
CELL = 0.008
# How far weights spread along the surface: enough to outvote a few samples matched to the wrong limb.
SPREAD = 0.015
# What cannot be seen follows the surface that it is joined to, and only failing that the nearest one.
HIDDEN_TRUST = 0.01
# A brim or a cape that stands further than this off the template follows what it is joined to.
TRUSTED_GAP = 0.04
NODES_PER_VERTEX = 10


@dataclass(frozen=True)
class Binding:
    """Each vertex's nodes (W, K), their weights (W, K) and its loose piece (W,); each piece's weights (P, N)."""

    nodes: np.ndarray
    weights: np.ndarray
    pieces: np.ndarray
    piece_weights: sparse.csr_array


def bind(registration: Registration) -> Binding:
    """Coincident vertices are bound alike, so seams hold."""
    surface, template = registration.surface, registration.template
    vertices, faces, twin = _welded(surface.normalised(surface.mesh.vertices), surface.mesh.faces)
    edges = unique_edges(faces)
    cluster = _clusters(vertices, edges)
    members = sparse.csr_array((np.ones(len(cluster)), (cluster, np.arange(len(cluster)))))
    count = members.shape[0]
    centres = members @ vertices / members.sum(1)[:, None]
    areas = members @ np.bincount(faces.ravel(), np.repeat(face_areas(vertices, faces), 3) / 3, len(vertices))
    areas = np.maximum(areas, 1e-4 * CELL**2)
    links = unique_pairs(cluster[edges])

    # Every outer sample votes for its template vertex, at the corners of its triangle.
    votes = nearest(oriented_samples(surface), oriented_vertices(registration.points, template))
    gaps = np.linalg.norm(surface.points - registration.points.cpu().numpy()[votes], axis=1)
    trust = 1 / (1 + (gaps / TRUSTED_GAP) ** 4)
    corners = corner_matrix(cluster[faces[surface.triangles]], surface.barycentric * trust[:, None], count)
    ballot = sparse.eye_array(len(template.vertices), format="csr")
    closest = nearest(torch.from_numpy(centres), torch.from_numpy(surface.points))
    hidden = sparse.diags_array(HIDDEN_TRUST * areas * (trust[closest] + HIDDEN_TRUST)) @ ballot[votes[closest]]
    evidence = corners.T @ ballot[votes] / len(votes) + hidden

    conductance = np.minimum(areas[links].mean(1) / (edge_lengths(centres, links) ** 2 + 1e-12) / 2, 1)
    system = sparse.diags_array(evidence.sum(1)) + SPREAD**2 * laplacian(links, conductance, count)
    solver = splu(
        sparse.csc_array(system), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    coarse = solver.solve(evidence @ _territories(template)).astype(np.float32)

    nodes, weights = _strongest(coarse, NODES_PER_VERTEX)
    starts = np.arange(0, nodes.size + 1, nodes.shape[1])
    kept = sparse.csr_array((weights.ravel(), nodes.ravel(), starts), shape=(count, template.node_count))
    blend = _interpolation(vertices, cluster, centres, links)
    blocks = [
        _strongest((blend[at : at + 20_000] @ kept).toarray(), NODES_PER_VERTEX)
        for at in range(0, len(vertices), 20_000)
    ]
    nodes, weights = (np.concatenate(parts)[twin] for parts in zip(*blocks, strict=True))
    pieces = connected_components(adjacency(links, np.ones(len(links)), count), directed=False)[1]
    piece_weights = sparse.csr_array((evidence.sum(1), (pieces, np.arange(count)))) @ kept
    return Binding(nodes, weights, pieces[cluster[twin]], piece_weights)


def _welded(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices with coincident ones merged, the faces on them, and what each original vertex became."""
    _, first, twin = np.unique(_cells(vertices, WELD_DISTANCE), return_index=True, return_inverse=True)
    return vertices[first], twin[faces], twin


def _cells(vertices: np.ndarray, size: float) -> np.ndarray:
    """One number for each vertex's cell in a grid. The far cells of stray vertices merge into the outermost."""
    reach = 2**20 - 1
    cells = np.clip(np.round(vertices / size), -reach, reach).astype(np.int64) + reach
    return np.ravel_multi_index(tuple(cells.T), (2 * reach + 1,) * 3)


def _clusters(vertices: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Label vertices that share a grid cell and are joined inside it. Surfaces that merely touch stay apart."""
    cells = _cells(vertices, CELL)
    inner = edges[cells[edges[:, 0]] == cells[edges[:, 1]]]
    return connected_components(adjacency(inner, np.ones(len(inner)), len(vertices)), directed=False)[1]


def _territories(template: Template) -> np.ndarray:
    """Each template vertex's weights (V, N) on the nodes around it."""
    weights = template.patches.T**2 + 1e-30
    return weights / weights.sum(1, keepdims=True)


def _interpolation(
    vertices: np.ndarray, cluster: np.ndarray, centres: np.ndarray, links: np.ndarray
) -> sparse.csr_array:
    """Each vertex's weights (W, C) on its own and the adjoining clusters, so that dense meshes show no steps."""
    around = adjacency(links, np.ones(len(links)), len(centres)) + sparse.eye_array(len(centres))
    blend = sparse.csr_array(around)[cluster].tocoo()
    offsets = vertices[blend.row] - centres[blend.col]
    blend.data = np.exp(-2 * np.square(offsets / CELL).sum(1)).astype(np.float32) + 1e-20
    return sparse.csr_array(sparse.diags_array(1 / blend.sum(1)) @ blend)


def _strongest(weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest weights of each row and their columns, lowered by the next so that none drops out abruptly."""
    values, columns = torch.from_numpy(weights).float().topk(min(count + 1, weights.shape[1]))
    values = values[:, :-1] - values[:, -1:] + 1e-20
    return columns[:, :-1].numpy(), (values / values.sum(1, keepdim=True)).numpy()
