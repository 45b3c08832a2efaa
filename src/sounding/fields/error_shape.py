"""How large one set of observations' errors are from place to place, given a few scales."""

import numpy as np
from scipy import sparse

from sounding.fields.matern import MaternField
from sounding.fields.point_data import PointData
from sounding.fields.scales import Scale, Scales
from sounding.fields.sparse import factor_symmetric
from sounding.typing import Floats

# A Matérn correlation falls to 1/e at this many lengths.
E_FOLDING = 1.658
# The smooth errors' size is averaged over this share of the mesh's width.
BLUR = 0.01
# A local variance counts as unresolved where it is this many times the usual.
ROUGH = 4.0


class ErrorShape:
    """The stated `error` and `discrepancy` are each multiplied by a scale of that name.

    Each is then split, so that its smooth part is `_odds` times its independent part. No scale is
    below 1: what the residuals do not show of a stated error is taken as smooth, since that is the
    kind that the fields can absorb unseen.
    """

    def __init__(self, data: PointData, unit: MaternField) -> None:
        self._unit, self._length = unit, data.correlation / E_FOLDING
        self._doubt = 10.0 if data.error is None else 1.0
        # An error that followed every wiggle of the data could explain them better than the model.
        blur = unit.rescaled(length=max(unit.cell, BLUR * unit.extent)).covariance
        areas, self._nodal = unit.node_areas, {}
        for name, variance in data.stated.items():
            nodal = data.to_nodes(variance)
            self._nodal[name] = (blur(areas * nodal) / blur(areas)).clip(min=nodal.min())
        self._unresolved = _unresolved(data)

    def free_scales(self) -> dict[str, Scale]:
        cell, extent, scales = self._unit.cell, self._unit.extent, {}
        for name in self._nodal:
            scales[name] = Scale(1.0, self._doubt, least=1.0)
            scales[f"{name}_odds"] = Scale(1.0, doubt=1.5, most=30.0)
        if not self._length:
            usual = max(2 * cell, extent / 50)
            scales["length"] = Scale(usual, least=cell / 2, most=max(extent, usual))
        return scales

    def field(self, scales: Scales) -> MaternField:
        return self._unit.rescaled(length=self._length or scales["length"])

    def independent(self, data: PointData, scales: Scales) -> Floats:
        """Each datum's variance, in units of its stated error."""
        shares = (_share(scales, k) * variance for k, variance in data.stated.items())
        return (
            sum(shares, data.from_nodes @ np.tile(self._unresolved, data.components)) / data.sd**2
        )

    def loading(self, data: PointData, scales: Scales) -> sparse.csr_array:
        """The matrix from fields of unit variance to the smooth errors, in the same units."""
        parts = (_share(scales, k) * scales[f"{k}_odds"] ** 2 * v for k, v in self._nodal.items())
        sd = np.tile(np.sqrt(sum(parts)), data.components)
        return sparse.diags_array(1 / data.sd) @ data.from_nodes @ sparse.diags_array(sd)


def _share(scales: Scales, name: str) -> float:
    return scales[name] ** 2 / (1 + scales[f"{name}_odds"] ** 2)


def _unresolved(data: PointData) -> Floats:
    """At each node, the variance of what no field on the mesh can fit, where that stands out.

    Without it, a few shear margins narrower than the cells would widen the errors everywhere.
    """
    weighted = sparse.diags_array(1 / data.sd) @ data.from_nodes
    normal, values = weighted.T @ weighted, data.values / data.sd
    ridge = sparse.diags_array(1e-10 * normal.diagonal().clip(min=1e-6 * normal.diagonal().max()))
    misses = values - weighted @ factor_symmetric(normal + ridge).solve(weighted.T @ values)
    local, stated = data.to_nodes((misses * data.sd) ** 2), data.to_nodes(data.sd**2)
    return (local - ROUGH * max(1, np.median(local / stated)) * stated).clip(min=0)
