"""Suite `auto` scores every side alike, and its page hides no bad case."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import auto, page, results, scoring, tables


def test_a_third_of_the_tables_and_series_are_set_aside():
    groups = tables.TABLES | tables.SERIES
    sources = [member.source for group in groups.values() for member in group]
    assert len(set(sources)) == len(sources)
    assert len(tables.DEVELOPMENT) == 2 * len(tables.UNSEEN)
    assert len(tables.DEVELOPMENT_SERIES) == 2 * len(tables.UNSEEN_SERIES)
    assert [record["job"] for record in results.read()["auto_peers"]] == sources


def test_coverage_finds_the_fifth_and_the_level_that_are_missed():
    y = pd.Series(np.arange(2000.0))
    X = pd.DataFrame({"kind": np.repeat(["rare", "low", "high"], [100, 1100, 800])})
    bounds = np.tile([0, 1599], (2000, 1))
    found = scoring.coverage([scoring.hits(y, y.to_numpy(), bounds)], X)
    assert found == {"fifths": [1, 1, 1, 1, 0], "levels": [1, 0.5]}


def test_rows_that_are_held_out_again_do_not_make_a_segment_large_enough():
    y = pd.Series(np.arange(200.0))
    split = scoring.hits(y, y.to_numpy(), np.tile([0, 100], (200, 1)))
    found = scoring.coverage([split] * 20, pd.DataFrame({"kind": ["a"] * 200}))
    assert found == {"fifths": [], "levels": []}


def test_a_year_before_misses_a_steady_trend_by_one_or_two_years_of_growth():
    y = pd.Series(np.arange(120.0) + np.tile([5, -5, 0], 40))

    def forecast(past, future):
        return scoring.year_before(y.to_numpy()[past], year=12, horizon=24)[:, None]

    expected = np.sqrt((12**2 + 24**2) / 2)
    assert scoring.forecast_score(y, 24, forecast) == {"error": pytest.approx(expected)}


def test_the_page_gives_the_worst_split_beside_the_mean():
    ratios = {"p/good": [0.25, 0.5], "p/bad": [1, 128]}
    records = [
        {"job": job, "group": "new tables", "ratios": {"the plain fit": own}}
        for job, own in ratios.items()
    ]
    drawn = page.filled("<!-- auto/errors -->\n", {"auto": records})
    assert "| 2 new tables | 2 | **2.000** (128.00, `bad`) |" in drawn


def test_the_page_names_a_table_whose_fit_fails():
    def refuse(table, peers):
        raise ValueError("nothing to fit")

    records = auto.on_group("familiar tables", refuse, tables.FAMILIAR[:1])
    assert "**failed on `diamonds`**" in page.block({"auto": records})
