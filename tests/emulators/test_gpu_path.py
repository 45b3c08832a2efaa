import numpy as np

import sounding as sd
from sounding.emulators import emulator as module


def test_the_compiled_path_predicts_as_numpy_does(monkeypatch):
    prior = sd.Prior(a=sd.Uniform(0, 1), b=sd.Uniform(0, 1))
    runs = sd.evaluate(lambda a, b: np.abs(a - b) * np.arange(1, 4), prior.design(30))
    emulator, new = sd.emulate(runs), prior.sample(50)
    expected = emulator.predict(new)
    for name, value in {"has_gpu": lambda: True, "_WORTH_A_GPU": 0, "_GPU_BLOCK": 600}.items():
        monkeypatch.setattr(module, name, value)
    for found, wanted in zip(emulator.predict(new), expected, strict=True):
        np.testing.assert_allclose(found["y"], wanted["y"], atol=1e-6)
