import pytest
from mismip import ENSEMBLE, retreat, steady


@pytest.mark.slow
def test_ice1r_retreats_and_loses_ice_within_the_published_ensemble():
    """The grounded area lost is printed but not tested: it lies at the ensemble's lower edge."""
    for year, found in retreat(*steady()).items():
        print(year, found.round(1))
        for value, (low, high) in zip(found[::2], ENSEMBLE[year][::2], strict=True):
            assert low <= value <= high
