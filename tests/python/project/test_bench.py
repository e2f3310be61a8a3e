import json
import os
from pathlib import Path

import numpy as np
import pytest

from frameworks import EAGER
from keyfold._bench import page, report
from keyfold._bench.case import Case, close_to
from keyfold._bench.measure import run_case
from keyfold._bench.workloads import make_ids
from keyfold._cli import main

QUICK = ["--scale", "0.002", "--seconds", "0.001"]


def test_a_run_is_saved_shown_and_drawn(tmp_path, capsys):
    saved, chart = tmp_path / "run.json", tmp_path / "run.svg"
    names = ["graph", "scalar-skew", "count-64k", "graph-weighted"]
    assert main(["bench", *names, "--suite", "keyed", *QUICK, "--json", str(saved)]) == 0
    shown = capsys.readouterr().out
    results = json.loads(saved.read_text())["results"]
    assert [(result["name"], result["wrong"]) for result in results] == [(n, []) for n in names]
    assert main(["bench", "--load", str(saved), "--chart", str(chart)]) == 0
    assert capsys.readouterr().out == shown
    assert "scalar-skew" in chart.read_text()


def test_the_sweep_checks_its_results(capsys):
    assert main(["bench", "w3-s100-zipf-*", "--suite", "sweep", *QUICK]) == 0
    assert capsys.readouterr().out.count("| w3-s100-zipf-") == 6


def test_products_and_layouts_check_their_results(capsys):
    assert main(["bench", "--suite", "products", "--suite", "layouts", *QUICK]) == 0
    shown = capsys.readouterr().out
    assert "torch embedding_bag" in shown and "moved-axis" in shown and "is wrong" not in shown


def test_tables_and_cubes_check_their_results(capsys):
    assert main(["bench", "groupby-*-3k", "*-time-last", "--suite", "groupby", *QUICK]) == 0
    shown = capsys.readouterr().out
    assert all(peer in shown for peer in ("numbagg", "flox", "pandas", "polars"))
    assert shown.count("| groupby-") == 5 and "is wrong" not in shown


@pytest.mark.parametrize("suite", EAGER)
def test_a_frameworks_own_operators_are_checked_and_raced(suite, capsys):
    assert main(["bench", "*-small", "*-pool", "--suite", suite, *QUICK]) == 0
    shown = capsys.readouterr().out
    assert f"{suite} scatter_nd_add" in shown and f"{suite} bincount" in shown
    assert f"rows in {suite}" in shown and "is wrong" not in shown


def test_an_interrupted_run_keeps_its_results(tmp_path, capsys, monkeypatch):
    def interrupt_the_second(case, seconds):
        if case.name != "graph":
            raise KeyboardInterrupt
        return run_case(case, seconds)

    monkeypatch.setattr("keyfold._bench.run.run_case", interrupt_the_second)
    saved = tmp_path / "run.json"
    assert main(["bench", "--suite", "keyed", *QUICK, "--json", str(saved)]) == 130
    assert [result["name"] for result in json.loads(saved.read_text())["results"]] == ["graph"]
    assert "| graph " in capsys.readouterr().out


def test_two_runs_fill_one_page(tmp_path, capsys):
    path, loads = tmp_path / "page.md", []
    path.write_text(
        "Bär\n<!-- cases -->\nold\n<!-- end -->\n<!-- scaling -->\n<!-- end -->\n", "utf-8"
    )
    for suite, name in (("keyed", "graph"), ("scaling", "scalar-hot-sum")):
        assert main(["bench", name, "--suite", suite, *QUICK, "--json", str(tmp_path / suite)]) == 0
        loads += ["--load", str(tmp_path / suite)]
    assert "Critical path on 32" in capsys.readouterr().out
    assert main(["bench", *loads, "--page", str(path)]) == 0
    text = path.read_text("utf-8")
    assert text.startswith("Bär\n") and "old\n" not in text
    assert "| graph " in text and "| scalar " in text
    assert {svg.stem for svg in tmp_path.glob("*.svg")} == {"page", "page-headline", "page-scaling"}


def test_the_manual_shows_the_stored_run():
    docs = Path(__file__).parents[3] / "docs"
    text = page.read(docs / "benchmarks.md")
    assert page.filled(text, json.loads((docs / "benchmarks.json").read_bytes())) == text


def test_time_that_the_host_withholds_is_shown(capsys, monkeypatch):
    ticks = iter([(10, 1000), (35, 1100)])
    monkeypatch.setattr("keyfold._bench.measure._processor_ticks", lambda: next(ticks))
    assert main(["bench", "small", "--suite", "keyed", *QUICK]) == 0
    assert ", 25% steal time;" in capsys.readouterr().out


def test_peak_memory_is_measured_for_each_contender():
    def filling(mebibytes):
        return lambda: np.ones(mebibytes << 20, np.uint8)[:1]

    case = Case("case", "group", filling(8), {"peer": filling(64)}, close_to([1]), release=dict)
    result = run_case(case, 0.001)
    assert result["memory"] == pytest.approx({"keyfold": 8 << 20, "peer": 64 << 20}, abs=4 << 20)
    assert "peer 6" in report.memory_table([result])


def test_unchanged_layers_check_their_results(capsys):
    pytest.importorskip("torch")
    suites = ["--suite", "geometric", "--suite", "compiled"]
    assert main(["bench", "pyg-*-large", "compiled-gin-words", *suites, *QUICK]) == 0
    shown = capsys.readouterr().out
    assert "pyg-gat-large" in shown and "Memory" in shown and "is wrong" not in shown


def test_jax_programs_check_their_results(capsys):
    pytest.importorskip("jax")
    names = ["jax-small-grad*", "jax-small-layer-grad", "jax-count-256", "jax-cumsum-down"]
    assert main(["bench", *names, "--suite", "jax", *QUICK]) == 0
    shown = capsys.readouterr().out
    assert "JAX rows with gradients, under enable()" in shown and "is wrong" not in shown


def test_a_wrong_peer_is_listed_and_not_raced():
    right, wrong = (lambda: np.ones(2)), (lambda: np.zeros(2))
    case = Case("case", "group", right, {"right": right, "wrong": wrong}, close_to([1, 1]))
    result = run_case(case, 0.001)
    assert (result["wrong"], list(result["peers"])) == (["wrong"], ["right"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing", "--suite", "keyed", *QUICK], "no workload matches nothing"),
        (["--load", __file__], "is not a file that"),
        (["--page", os.devnull], "must mark each figure"),
        (["--json", "/no/such/folder/run.json"], "there is no folder"),
    ],
)
def test_problems_get_one_line(arguments, message, capsys):
    assert main(["bench", *arguments]) == 1
    assert message in capsys.readouterr().err


def test_zipf_ids_follow_their_law():
    counts = np.sort(np.bincount(make_ids("zipf", 400000, 1000)))[::-1]
    assert counts[0] / counts[9] == pytest.approx(10**1.1, rel=0.05)
