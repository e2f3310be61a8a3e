import pytest

from frameworks import DRIVERS, EAGER


@pytest.fixture(scope="session", params=EAGER)
def framework(request):
    return DRIVERS[request.param]()


@pytest.fixture(scope="session")
def paddle():
    return DRIVERS["paddle"]()


@pytest.fixture(scope="session")
def mindspore():
    return DRIVERS["mindspore"]()
