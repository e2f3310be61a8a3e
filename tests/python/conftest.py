import os
import platform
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

VECTOR_ISAS = {"x86_64": ["avx512", "avx2"], "aarch64": ["neon"]}
MISSING_HARDWARE = ("GPU", "CUDA", "processor", "x86", "GB of memory")


@pytest.fixture(autouse=True)
def restore_threads():
    before = kf.get_num_threads()
    yield
    kf.set_num_threads(before)


@pytest.fixture(params=[*VECTOR_ISAS.get(platform.machine(), []), "baseline"])
def isa(request):
    if request.param not in kf.info()["isas"]:
        pytest.skip(f"no {request.param} on this processor")
    before = kf.info()["isa"]
    _core.select_isa(request.param)
    yield request.param
    _core.select_isa(before)


@pytest.fixture
def force_strategy():
    yield _core.force_strategy
    _core.force_strategy("")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_skip((yield))


def forbid_skip(report):
    """CI installs all that the tests need, so there only missing hardware excuses one."""
    if report.skipped and os.environ.get("KEYFOLD_FORBID_SKIPS"):
        reason = report.longrepr[2]
        if not any(excuse in reason for excuse in MISSING_HARDWARE):
            report.outcome, report.longrepr = "failed", f"KEYFOLD_FORBID_SKIPS is set. {reason}"
    return report


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip, where `-rs` would print one for each test."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.items():
        terminalreporter.write_line(f"{count} x {reason}")
