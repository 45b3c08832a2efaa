"""Reading a mesh made elsewhere: UGRID NetCDF, or any format that meshio knows."""

from pathlib import Path

import meshio
import numpy as np
from meshio._helpers import reader_map

from sounding.errors import InputError
from sounding.fields.mesh import Mesh
from sounding.io.maps import File
from sounding.io.sources import existing, open_netcdf, unit_factor
from sounding.typing import Floats, Ints


def read_mesh(file: File) -> Mesh:
    """The file's triangles, in its order. Heights and unused nodes are dropped."""
    path = existing(Path(file))
    points, cells = _from_ugrid(path) if path.suffix.lower() == ".nc" else _from_meshio(path)
    if cells.shape[1:] != (3,) or not cells.size:
        raise InputError("it is not a mesh of three-node triangles", "Triangulate it", file=path)
    if not (cells.min() >= 0 and cells.max() < len(points) and np.isfinite(points).all()):
        remedy = "Check the nodes' coordinates, and whether they are numbered from 0 or 1"
        raise InputError("its triangles name nodes that it lacks", remedy, file=path)
    used, nodes = np.unique(cells.astype(int), return_inverse=True)
    try:
        return Mesh(points[used, :2], nodes.reshape(-1, 3))
    except InputError as error:
        raise InputError(str(error), file=path) from error


def _from_ugrid(path: Path) -> tuple[Floats, Ints]:
    with open_netcdf(path) as dataset:
        try:
            topology = next(iter(dataset.filter_by_attrs(cf_role="mesh_topology").values())).attrs
            axes = {name: dataset[name] for name in topology["node_coordinates"].split()[:2]}
            cells = dataset[topology["face_node_connectivity"]]
        except (StopIteration, KeyError) as error:
            remedy = "Give a `mesh_topology` with `node_coordinates` and `face_node_connectivity`"
            raise InputError("it holds no UGRID mesh", remedy, file=path) from error
        metres = [
            axis.values * unit_factor(axis.attrs.get("units", ""), "length", path, name)
            for name, axis in axes.items()
        ]
        cells = cells.transpose(topology.get("face_dimension", cells.dims[0]), ...)
        corners = cells.dropna(cells.dims[1], how="all").values
        return np.column_stack(metres), corners - cells.attrs.get("start_index", 0)


def _from_meshio(path: Path) -> tuple[Floats, Ints]:
    formats = meshio.extension_to_filetypes.get(path.suffix.lower())
    remedy = "Give a Gmsh (.msh), VTK (.vtu, .vtk), Medit (.mesh) or UGRID (.nc) file"
    if not formats:
        raise InputError("its suffix names no mesh format", remedy, file=path)
    try:
        # meshio.read ends the process on a bad file, so the format's own reader is called.
        mesh = reader_map["gmsh" if "gmsh" in formats else formats[0]](str(path))
    except Exception as error:  # Each of its readers fails in its own way.
        raise InputError(f"it cannot be read as a mesh ({error!r})", remedy, file=path) from error
    surfaces = {block.type for block in mesh.cells if block.dim >= 2}
    cells = mesh.get_cells_type("triangle") if surfaces == {"triangle"} else np.empty(0, int)
    return mesh.points, cells
