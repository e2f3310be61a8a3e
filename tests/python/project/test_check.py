"""`keyfold check` passes with the recorded bits, and fails with any others."""

import json
import sys

import numpy as np
import pytest

import keyfold as kf
from devices import needs_gpu
from keyfold._check import run
from keyfold._cli import main


@pytest.fixture
def one_type(monkeypatch):
    monkeypatch.setattr(run, "_TYPES", ["float32"])
    monkeypatch.setattr(run, "large_results", lambda ops: iter(()))
    recorded = run.recorded
    monkeypatch.setattr(run, "recorded", lambda group: {} if group == "large" else recorded(group))


def test_it_passes_everywhere_with_numpy_alone(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    before = kf.info()
    assert main(["check", "--json"]) == 0
    outcome = json.loads(capsys.readouterr().out)
    assert outcome["passed"] and outcome["info"] == before == kf.info()
    places = {(each["isa"], each["threads"]) for each in outcome["runs"]}
    assert places >= {(isa, threads) for isa in before["isas"] for threads in (1, 2, 7)}
    assert all(each["compared"] > 1000 for each in outcome["runs"])


def test_a_last_bit_on_one_thread_count_fails_it(one_type, capsys, monkeypatch):
    def softmax(*arguments, right=kf.segment_softmax):
        result = np.asarray(right(*arguments))
        result.view(np.uint32)[-1, -1] ^= kf.get_num_threads() == 7
        return result

    monkeypatch.setattr(kf, "segment_softmax", softmax)
    assert main(["check"]) == 1
    shown = capsys.readouterr().out
    assert shown.count("differs: float32 segment_softmax") == len(kf.info()["isas"])
    assert all(("7 threads" in line) == ("1 differ" in line) for line in shown.splitlines())
    assert "FAILED" in shown


def test_a_case_that_does_not_run_fails_it(one_type, capsys, monkeypatch):
    cases = run.small_results
    monkeypatch.setattr(run, "small_results", lambda *args, **options: [*cases(*args)][1:])
    assert main(["check"]) == 1
    assert "differs: float32 segment_reduce-sum" in capsys.readouterr().out


@needs_gpu
def test_it_runs_on_each_cuda_device(one_type, capsys):
    assert main(["check", "--json"]) == 0
    last = json.loads(capsys.readouterr().out)["runs"][-1]
    assert last["device"].startswith("cuda:") and last["compared"] > 50
