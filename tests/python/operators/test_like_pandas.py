"""Seeded tables with gaps, empty groups and several key columns, against pandas."""

import numpy as np
import pytest

import keyfold as kf

pd = pytest.importorskip("pandas")
KEYS = ["city", "day", "code"]


@pytest.fixture(params=range(4), scope="module")
def table(request):
    rng, n = np.random.default_rng(request.param), 3000
    frame = pd.DataFrame(
        {
            "city": rng.choice(np.array(["Oslo", "Łódź", "Lima", None]), n),
            "day": rng.choice(np.array(["2020-01-01", "1960-05-05", "NaT"], "datetime64[s]"), n),
            "code": rng.integers(-(2**63), 2**63, 30)[rng.geometric(0.3, n).clip(max=29)],
            "x": rng.normal(size=n).round(1),
            "w": rng.random(n),
        }
    )
    frame.loc[(rng.random(n) < 0.3) | (frame.code == frame.code[0]), "x"] = np.nan
    return frame, kf.Plan.from_keys(*(frame[name] for name in KEYS)), frame.groupby(KEYS)


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-12)


def test_the_segments_are_pandas_groups(table):
    _, plan, groups = table
    assert list(zip(*plan.keys, strict=True)) == groups.size().index.tolist()
    assert plan.counts.tolist() == groups.size().tolist()
    assert (groups.x.count() == 0).any()


@pytest.mark.parametrize(
    "reduce", ["sum", "prod", "min", "max", "mean", "count", "first", "last", "any", "all"]
)
def test_reductions(table, reduce):
    frame, plan, groups = table
    wanted = groups[["x", "w"]].agg(reduce)
    assert_close(kf.segment_reduce(frame[["x", "w"]], plan, None, reduce, skipna=True), wanted)
    masked = kf.segment_reduce(frame.x.fillna(7), plan, None, reduce, where=frame.x.notna())
    assert_close(masked, wanted.x)


def test_reductions_that_pandas_spells_otherwise(table):
    frame, plan, groups = table
    for reduce, function in {
        "argmin": lambda x: x.idxmin() if x.count() else -1,
        "argmax": lambda x: x.idxmax() if x.count() else -1,
        "logsumexp": lambda x: np.logaddexp.reduce(x.dropna().to_numpy()),
    }.items():
        found = kf.segment_reduce(frame.x, plan, None, reduce, skipna=True)
        assert_close(found, groups.x.apply(function))
    sums = frame.assign(wx=frame.w * frame.x, w=frame.w.where(frame.x.notna())).groupby(KEYS).sum()
    found = kf.segment_reduce(frame.x, plan, None, "average", weights=frame.w, skipna=True)
    assert_close(found, sums.wx / sums.w)


@pytest.mark.parametrize("ddof", [0, 1])
def test_spreads(table, ddof):
    frame, plan, groups = table
    assert_close(kf.segment_var(frame.x, plan, correction=ddof, skipna=True), groups.x.var(ddof))
    assert_close(kf.segment_std(frame.x, plan, correction=ddof, skipna=True), groups.x.std(ddof))


def test_running_values(table):
    frame, plan, groups = table
    has_key = frame[KEYS].notna().all(axis=1)
    has_value = has_key & frame.x.notna()  # pandas gives NaN at a gap.
    for reduce in ("sum", "prod", "min", "max"):
        found = kf.cumulative(frame.x, reduce, by=plan, skipna=True)
        assert_close(found[has_value], getattr(groups.x, f"cum{reduce}")()[has_value])
    for options, wanted in [
        ({"skipna": True}, groups.x.ffill()),
        ({"skipna": True, "reverse": True}, groups.x.bfill()),
        ({"exclusive": True, "initial": np.nan}, groups.x.shift()),
    ]:
        assert_close(kf.cumulative(frame.x, "last", by=plan, **options)[has_key], wanted[has_key])
    totals, weights = (
        kf.cumsum(x, by=plan, decay=0.75, skipna=True) for x in (frame.x, frame.x * 0 + 1)
    )
    moving = groups.x.transform(lambda x: x.ewm(alpha=0.25, ignore_na=True).mean())
    assert_close(totals[has_value] / weights[has_value], moving[has_value])
