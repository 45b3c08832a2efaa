import jax.numpy as jnp
import numpy as np
import pytest
from reservoir import DAYS, reservoir

import sounding as sd

PRIOR = sd.Prior(kept=sd.Uniform(0.7, 0.9), first=sd.Normal(5, 2))


def test_slopes_match_the_geometric_series(tmp_path):
    found = sd.derivatives(reservoir(), PRIOR, period=["2000-01-21", "2000-01-30"])
    store = found["store"]
    np.testing.assert_allclose(store["slope"].sel(input="first"), 0.8 ** (DAYS[20:] + 1))
    np.testing.assert_allclose(store["effect"].sel(input="first"), 2 * 0.8 ** (DAYS[20:] + 1), 2e-3)
    lags = DAYS[20:, None] - DAYS
    np.testing.assert_allclose(store["forcing"][0], np.where(lags < 0, 0, 0.8**lags).mean(axis=0))
    assert found.ranking().index.tolist() == ["kept", "first"]
    found.plot().savefig(tmp_path / "slopes.png")
    assert sd.Derivatives.from_groups(found.to_groups()).ranking().equals(found.ranking())


def test_several_sites_have_slopes_in_their_inputs():
    found = sd.derivatives(sd.Sites.of({"a": reservoir(), "b": reservoir()}), PRIOR)["store_b"]
    np.testing.assert_allclose(found["slope"].sel(input="first"), 0.8 ** (DAYS + 1))


class Faulty(sd.JaxFunction):
    tangent = adjoint = 1.0

    def jvp(self, inputs, change):
        return super().jvp(inputs, {**change, "b": self.tangent * change["b"]})

    def vjp(self, inputs, weights):
        gradient = super().vjp(inputs, weights)
        return {**gradient, "b": self.adjoint * gradient["b"]}


@pytest.mark.parametrize(
    ("tangent", "adjoint", "failures"),
    [(1, 1, []), (1, 1.001, ["transpose"]), (1.001, 1.001, ["tangent in b"])],
)
def test_the_gradient_check_names_a_planted_fault(tangent, adjoint, failures):
    model = Faulty(lambda a, b, idle: 1e6 * jnp.sin(a * DAYS / 1e3) * jnp.exp(1e4 * b))
    model.tangent, model.adjoint = tangent, adjoint
    checks = sd.check_gradient(model, {"a": 100.0, "b": 1e-4, "idle": 0.0})
    failed = [check.name for check in checks if not check.passed]
    assert len(failed) == len(failures)
    assert all(words in name for words, name in zip(failures, failed, strict=True))


def test_a_black_box_is_refused():
    with pytest.raises(sd.InputError, match="no derivatives"):
        sd.derivatives(sd.Function(lambda kept, first: kept), PRIOR)
