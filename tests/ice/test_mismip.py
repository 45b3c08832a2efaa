import pytest
from mismip import ENSEMBLE, retreat, steady


@pytest.mark.slow
def test_ice1r_lies_inside_the_published_ensemble():
    for year, found in retreat(*steady()).items():
        print(year, found.round(1))
        assert all(low <= x <= high for x, (low, high) in zip(found, ENSEMBLE[year], strict=True))
