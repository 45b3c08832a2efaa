"""Against the reference server of UM-Bridge."""

import numpy as np
import pytest
from ensemble_support import background, free_port, listening, sounding, wait_until

import sounding as sd

pytest.importorskip("umbridge")

SERVER = """
import functools, sys, numpy as np, umbridge
from aiohttp import web
web.run_app = functools.partial(web.run_app, host="127.0.0.1")

class Plain(umbridge.Model):
    def get_input_sizes(self, config): return [2, 1]
    def get_output_sizes(self, config): return [1, 2]
    def supports_evaluate(self): return True
    def __call__(self, inputs, config):
        (a, b), (c,) = inputs
        if a < 0: raise ValueError("negative")
        return [[config.get("scale", 1) * a * b], [c * c, a + c]]

class Smooth(Plain):
    def supports_gradient(self): return True
    def supports_apply_jacobian(self): return True
    def block(self, output, input, inputs):
        (a, b), (c,) = inputs
        blocks = [[[b, a]], [[0]]], [[[0, 0], [1, 0]], [[2 * c], [1]]]
        return np.array(blocks[output][input], float)
    def gradient(self, output, input, inputs, weights, config):
        return (weights @ self.block(output, input, inputs)).tolist()
    def apply_jacobian(self, output, input, inputs, change, config):
        return (self.block(output, input, inputs) @ change).tolist()

umbridge.serve_models([Plain("plain"), Smooth("smooth")], int(sys.argv[1]))
"""


@pytest.fixture(scope="module")
def url():
    port = free_port()
    with background("-c", SERVER, str(port)):
        wait_until(lambda: listening(port))
        yield f"http://127.0.0.1:{port}"


def test_a_study_runs_on_a_server_and_keeps_its_failures(tmp_path, url):
    (tmp_path / "study.toml").write_text(f"""
[model]
kind = "umbridge"
url = "{url}"
name = "plain"
outputs = ["product", "pair"]
config = {{ scale = 2 }}
[parameters]
b = [-1, 3]
a = [1, 2]
c = 0.5
[ensemble]
runs = 8
""")
    assert sounding("run", tmp_path / "study.toml").exit_code == 0
    runs = sd.Runs.load(tmp_path / "study-results/results.nc")
    a, b = runs.inputs["a"].values, runs.inputs["b"].values
    np.testing.assert_array_equal(runs.outputs["product"], np.where(b < 0, np.nan, 2 * a * b))
    np.testing.assert_array_equal(runs.outputs["pair"][runs.ok, 1], b[runs.ok] + 0.5)
    assert runs.reasons() == {"the server's model failed": 2}


def test_derivatives_are_offered_only_if_the_server_has_them(url):
    plain, smooth = (
        sd.UMBridge(url, name, inputs="abc", outputs="pqr") for name in ("plain", "smooth")
    )
    assert isinstance(smooth, sd.Linearisable) and not isinstance(plain, sd.Linearisable)
    at = {"a": 2.0, "b": 3.0, "c": 5.0}
    assert smooth.jvp(at, {"a": 1, "c": 10}) == {"p": 3, "q": 100, "r": 11}
    assert smooth.vjp(at, {"p": 1, "r": 10}) == {"a": 13, "b": 2, "c": 10}


def test_mismatches_with_the_server_are_refused(url):
    with pytest.raises(sd.InputError, match="Did you mean 'smooth'"):
        sd.UMBridge(url, "smoth", inputs="abc")
    with pytest.raises(sd.InputError, match="takes 3 numbers, not 2"):
        sd.UMBridge(url, "plain", inputs="ab")


def test_a_server_that_stops_is_not_a_failed_run():
    port = free_port()
    with background("-c", SERVER, str(port)):
        wait_until(lambda: listening(port))
        model = sd.UMBridge(f"http://127.0.0.1:{port}", "plain", inputs="abc")
    with pytest.raises(sd.ComputationError, match="stopped answering"):
        sd.evaluate(model, {"a": [1], "b": [1], "c": [1]})
