"""Errors in what an ice sheet takes as known: its bed, its climate and the ice that flows in."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sounding.errors import InputError
from sounding.fields.influence import Source
from sounding.fields.inverse import InverseProblem
from sounding.fields.matern import MaternField
from sounding.fields.noise import CorrelatedNoise
from sounding.fields.space import Space
from sounding.models.ice.model import IceSheet
from sounding.typing import Array, Floats

# The most that the bed's error may be, as a share of the thickness. Under a shelf `errbed` is the
# sea floor's error, which is often far larger than the thickness's.
MOST_GROUNDED, MOST_AFLOAT = 0.25, 0.1


@dataclass(frozen=True, eq=False)
class Errors:
    """Standard deviations, and the Matérn lengths (m) over which they are shared. 0 leaves one out.

    `bed` is in metres, as a number or at each node. The surface is taken as known, so the thickness
    has the opposite error. `smb` and `melt` are shares of those rates, and last for the whole run.
    With `inflow`, the velocities on fixed boundaries have the errors of the data nearest to them.
    """

    bed: Array = 50.0
    bed_length: float = 3e3
    smb: float = 0.15
    smb_length: float = 100e3
    melt: float = 0.3
    melt_length: float = 50e3
    inflow: bool = True

    def __post_init__(self) -> None:
        for name in ("smb", "melt"):
            if not 0 <= (share := getattr(self, name)) <= 1:
                raise InputError(f"it is {share:g}", "Give a share from 0 to 1", place=name)
        if not (np.asarray(self.bed) >= 0).all():
            raise InputError("it is negative, or has gaps", "Give metres", place="bed")

    def sources(self, model: IceSheet, problem: InverseProblem) -> dict[str, Source]:
        """`problem` is the calibration's."""
        mesh, unit, found = model.mesh, MaternField(model.mesh, 0, 1, 1), {}
        if self.inflow and isinstance(problem.noise, CorrelatedNoise):
            found["inflow"] = _inflow(model, problem.noise)
        if np.any(self.bed):
            effects = _bed(model, self.bed)
            found["bed and thickness"] = Source(unit.rescaled(length=self.bed_length), effects)
        for name, label in (("melt", "melt"), ("smb", "surface mass balance")):
            if share := getattr(self, name):
                field = unit.rescaled(share, getattr(self, f"{name}_length"))
                effect = mesh.interpolation(mesh.centroids) @ unit.space.basis
                found[label] = Source(field, {f"{name}_factor": effect})
        return found


def _bed(model: IceSheet, sd: Array) -> dict[str, sparse.sparray]:
    glacier, mesh, state = model.glacier, model.mesh, model.state
    if np.shape(sd) not in ((), glacier.bed.shape):
        raise InputError("does not fit the mesh", "Give a number, or one a node", place="bed")
    shares = np.where(glacier.height_above_flotation > 0, MOST_GROUNDED, MOST_AFLOAT)
    limited = np.full(glacier.bed.shape, sd, float)
    np.minimum.at(limited, mesh.triangles, (shares * glacier.thickness)[:, None])
    rise = (sparse.diags_array(limited) @ Space.nodal(mesh).basis).tocsr()
    mean = mesh.interpolation(mesh.centroids) @ rise
    at_corners, for_corners = rise[mesh.triangles.T.ravel()], sparse.vstack([mean] * 3)

    def over_thickness(values: Floats) -> sparse.sparray:
        return sparse.diags_array((values / glacier.thickness).ravel())

    # The thickness at each corner, which is H (1 + relief), falls as far as the bed there rises.
    relief = over_thickness(1 + state["relief"]) @ for_corners
    relief -= over_thickness(np.ones_like(state["relief"])) @ at_corners
    inflow = -over_thickness(state["inflow_thickness"]) @ for_corners
    return {"bed": rise, "thickness": -mean, "relief": relief, "inflow_thickness": inflow}


def _inflow(model: IceSheet, noise: CorrelatedNoise) -> Source:
    data, steady, field = noise.data.main, model.steady, noise.fields[0]
    given = (steady.space.weight == 0) & steady.space.offset.any(axis=1, keepdims=True)
    sd = given * data.to_nodes(noise.sd[: data.count] * data.sd)[field.space.index, None]
    components = [sparse.kron(field.space.basis, unit) for unit in np.eye(2)[:, :, None]]
    effect = sparse.diags_array(sd.ravel()) @ sparse.hstack(components)
    return Source(field, {steady.shift: effect}, copies=2)
