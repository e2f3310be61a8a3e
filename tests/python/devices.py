"""The `ops` fixture: keyfold's operators on each device, taking and returning NumPy arrays."""

import pytest

import keyfold as kf


@pytest.fixture(params=["cpu"])
def ops(request):
    return kf
