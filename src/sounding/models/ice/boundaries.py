"""What each kind of boundary means for the velocity and the thickness."""

import numpy as np

from sounding.fields.elements import rows
from sounding.fields.space import Space
from sounding.models.ice.glacier import Boundary, Glacier
from sounding.typing import Array, Floats

# Where a free-slip wall turns by more than this (radians), the ice cannot slide round the corner.
CORNER = np.radians(40)


def velocity_space(glacier: Glacier) -> Space:
    mesh, edges = glacier.mesh, glacier.mesh.boundary_edges
    twin = mesh.distinct
    given = np.isin(twin, twin[edges[np.isin(glacier.boundary, [Boundary.FIXED, Boundary.LAND])]])

    # Summing whole edges gives the tangent along which no ice crosses the wall.
    wall = edges[glacier.boundary == Boundary.FREE_SLIP]
    along = (mesh.points[wall[:, 1]] - mesh.points[wall[:, 0]])[:, None]
    tangents = np.zeros_like(mesh.points)
    np.add.at(tangents, twin[wall], along)
    directions = np.zeros_like(mesh.points)
    np.add.at(directions, twin[wall], _unit(along))
    sides = np.bincount(twin[wall].ravel(), minlength=len(twin))
    corner = (np.linalg.norm(directions, axis=1) < sides * np.cos(CORNER / 2))[twin]

    values = np.where(given[:, None], glacier.velocity[twin], 0)
    return Space.nodal(mesh, (2,), given | corner, values, _unit(tangents[twin]))


def _unit(vectors: Floats) -> Floats:
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.divide(vectors, length, where=length > 0, out=np.zeros_like(vectors))


def boundary_edges(glacier: Glacier) -> dict[str, Array]:
    """Each boundary edge's cell and outward normal, and each corner's φ at its two Gauss points."""
    mesh = glacier.mesh
    cells, sides = np.nonzero(mesh.on_boundary)
    gauss = (1 + np.array([[-1], [1]]) / np.sqrt(3)) / 2
    along = np.hstack([0 * gauss, 1 - gauss, gauss])
    return {
        "cells": cells,
        "basis": [along[:, (corner - sides) % 3] for corner in range(3)],
        "normals": rows(mesh.normals[cells, sides]),
        "front": glacier.boundary == Boundary.FRONT,
    }


def inflow_thickness(glacier: Glacier) -> Floats:
    """The thickness of ice that enters by each side: (cells, 3). None comes from land or sea."""
    supplied = np.ones(glacier.mesh.triangles.shape, bool)
    supplied[glacier.mesh.on_boundary] = ~np.isin(glacier.boundary, [Boundary.FRONT, Boundary.LAND])
    return supplied * glacier.thickness[:, None]


def inflow(glacier: Glacier) -> float:
    """The mass that enters across the boundary in a year, in kg."""
    mesh, edge = glacier.mesh, glacier.mesh.on_boundary
    outward = np.sum(glacier.velocity[mesh.boundary_edges].mean(axis=1) * mesh.normals[edge], 1)
    thickness = (inflow_thickness(glacier) / glacier.map_scale[:, None])[edge]
    return float(glacier.ice_density * thickness @ (-outward).clip(min=0))
