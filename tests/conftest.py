import os
from pathlib import Path

import pytest
from hypothesis import settings

from sounding.compile_cache import keep_compiled_code

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("seeded")

# Tests share compiled code as commands do, but here, and not in the user's home.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache" / "user")
keep_compiled_code()


@pytest.fixture(scope="session")
def data():
    """The folder of real measurements and reference values."""
    folder = os.environ.get("SOUNDING_DATA")
    if not folder:
        pytest.skip("needs real data: set SOUNDING_DATA")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def ice_example(tmp_path_factory):
    """The folder that `sounding init ice` writes. Copy it before changing it."""
    from sounding.study.examples.ice import write

    folder = tmp_path_factory.mktemp("ice")
    write(folder)
    return folder
