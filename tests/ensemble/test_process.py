from dataclasses import replace

import numpy as np
import pytest
from reservoir import DAYS, reservoir

import sounding as sd
from sounding.ensemble.process import Disturbance
from sounding.precision import compiled


def exact(kept, first=5.0, rain=1.0):
    return first * kept ** (DAYS + 1) + rain * (1 - kept ** (DAYS + 1)) / (1 - kept)


def test_runs_and_derivatives_match_the_geometric_series(tmp_path):
    model = reservoir()
    np.testing.assert_allclose(model(kept=0.8)["store"], exact(0.8))
    runs = sd.run(model, {"kept": [0.5, 0.7]}, store=tmp_path, executor=1)
    np.testing.assert_allclose(runs.outputs["store"], [exact(0.5), exact(0.7)])
    np.testing.assert_allclose(model.jvp({"first": 5.0}, {"first": 1})["store"], 0.9 ** (DAYS + 1))


def test_each_disturbance_acts_where_it_says():
    def disturbed(**parts):
        return compiled(reservoir().trace)({}, Disturbance(**parts))["store"]

    np.testing.assert_allclose(disturbed(forcing={"rain": np.full(30, 2.0)}), exact(0.9, rain=2))
    np.testing.assert_allclose(disturbed(drift={"kept": np.full(30, 0.5)}), exact(0.5))
    np.testing.assert_allclose(disturbed(initial={"store": 2.0}), exact(0.9, first=10))
    np.testing.assert_allclose(disturbed(jolts={"store": np.full(30, 0.5)}), exact(0.45))


def test_identity_follows_the_forcing_and_inputs_are_checked():
    model = reservoir()
    assert model.identity(["kept"]) == replace(model).identity(["kept"])
    assert model.identity(["kept"]) != reservoir(2.0).identity(["kept"])
    with pytest.raises(sd.InputError, match="kept"):
        model(kep=1)
