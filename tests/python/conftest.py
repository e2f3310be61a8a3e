from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

import keyfold as kf
from keyfold import _core

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest_plugins = ["devices"]


@pytest.fixture(autouse=True)
def restore_threads():
    before = kf.get_num_threads()
    yield
    kf.set_num_threads(before)


@pytest.fixture(params=kf.info()["isas"])
def isa(request):
    before = kf.info()["isa"]
    _core.select_isa(request.param)
    yield request.param
    _core.select_isa(before)


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip, where `-rs` would print one for each test."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.items():
        terminalreporter.write_line(f"{count} x {reason}")
