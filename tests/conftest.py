import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("seeded")

# The command's cache of compiled code goes here, and not into the user's home.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache" / "user")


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
