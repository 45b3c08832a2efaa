import os
import subprocess
import sys

import pytest

COMPILE = """
from sounding.compile_cache import keep_compiled_code
keep_compiled_code()
import jax
jax.monitoring.register_event_listener(lambda event, **_: print(event))
jax.jit(lambda x: x + 1)(1.0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other cache folders")
def test_a_second_run_finds_the_code_in_a_private_folder(tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")} | {
        "XDG_CACHE_HOME": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    first, second = (
        subprocess.check_output([sys.executable, "-c", COMPILE], env=environment, text=True)
        for _ in range(2)
    )
    assert "cache_hits" in second and "cache_hits" not in first
    assert (tmp_path / "sounding").stat().st_mode & 0o077 == 0
