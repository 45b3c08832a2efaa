"""Flawed data and wrong arguments are repaired or refused, and never change a result silently."""

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from glaciers import at_points, marine_stream, synthetic

import sounding as sd
from sounding.models import ice


@pytest.fixture
def read(ice_example, tmp_path):
    """Read the example after changing its files."""

    def changed(geometry=lambda data: data, velocity=lambda data: data):
        for name, change in {"geometry.nc": geometry, "velocity.nc": velocity}.items():
            with xr.set_options(keep_attrs=True):
                change(xr.load_dataset(ice_example / name)).to_netcdf(tmp_path / name)
        return ice.read_glacier(tmp_path / "geometry.nc", tmp_path / "velocity.nc", elements=600)

    return changed


def test_a_swath_with_no_velocities_stays_in_the_glacier(read):
    whole, _ = read()
    gappy, _ = read(velocity=lambda data: data.where(abs(data.x - 70e3) > 15e3))
    assert gappy.mesh.areas.sum() == pytest.approx(whole.mesh.areas.sum(), rel=0.01)


def test_wild_velocities_are_dropped_and_no_others(read):
    def spiked(data):
        data["vx"].values[10:60:9, 10:110:9] += 20_000
        return data

    counts = [read(velocity=change)[1]["velocity"].values for change in (lambda d: d, spiked)]
    assert [values.attrs["dropped_outlier"] for values in counts] == [0, 6 * 12]
    assert counts[1].max() <= counts[0].max()


def test_missing_thickness_is_not_made_up(read):
    with pytest.raises(sd.InputError, match=r"geometry.nc.*no thickness"):
        read(geometry=lambda data: data.assign(thickness=data["thickness"].where(data.x > 40e3)))


def test_speeds_in_the_wrong_unit_are_refused(read):
    with pytest.raises(sd.InputError, match=r"velocity.nc.*Correct their units"):
        read(velocity=lambda data: data.assign(vx=data["vx"].assign_attrs(units="m/s")))


@pytest.mark.parametrize(
    "law",
    [
        lambda drag, speed: drag * speed,
        lambda drag, speed, pressure: drag * np.cbrt(speed),
        lambda drag, speed, pressure: None,
        lambda drag, speed, pressure: -drag * speed,
        lambda drag, speed, pressure: drag / speed,
    ],
)
def test_a_faulty_sliding_law_is_refused_at_once(law):
    with pytest.raises(sd.InputError, match="sliding law"):
        ice.IceSheet(marine_stream(), law)


@pytest.mark.parametrize(
    "function",
    [
        lambda s: s["thicknes"].sum(),
        lambda s: s["thickness"],
        lambda s: jnp.sum(s["thickness"] > 9),
    ],
)
def test_a_faulty_quantity_is_refused_at_once(function):
    with pytest.raises(sd.InputError, match="mine"):
        ice.IceSheet(marine_stream(), quantities={"mine": sd.Quantity(function, "m")})


def test_drag_cannot_be_calibrated_under_a_shelf():
    shelf = ice.Glacier(marine_stream().mesh, bed=-2000, thickness=300)
    with pytest.raises(sd.InputError, match="all the ice floats"):
        ice.IceSheet(shelf).field("drag")


def test_a_forecast_may_change_the_climate_but_not_the_physics():
    glacier = marine_stream()
    model = ice.IceSheet(glacier, drag=100)
    data = at_points(*synthetic(model, {}, 5, np.random.default_rng(0)), 5)
    posterior = sd.calibrate(model, model.prior(), data)
    snowy = ice.IceSheet(glacier, climate=ice.Climate(smb=2))
    usual, lower = (sd.forecast(m, posterior, years=5)["sea_level"]["mean"] for m in (model, snowy))
    assert lower[-1] < usual[-1]
    with pytest.raises(sd.InputError, match="not the model that was calibrated"):
        sd.forecast(ice.IceSheet(glacier, "linear"), posterior, years=5)
