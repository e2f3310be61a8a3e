import runpy
import sys
from pathlib import Path

import pytest


def test_real_tables_and_cubes_agree_with_pandas_and_xarray(tmp_path, monkeypatch, capsys):
    pytest.importorskip("xarray")
    monkeypatch.setattr(sys, "argv", ["flights.py", str(tmp_path / "plot.svg")])
    runpy.run_path(Path(__file__).parents[3] / "examples" / "flights.py", run_name="__main__")
    assert capsys.readouterr().out.startswith("336,776 flights in 57 groups")
    assert "Mean delay in minutes" in (tmp_path / "plot.svg").read_text()
