"""The benchmarks' mean and chart leave out no row."""

import re

import pytest

from benchmarks.__main__ import SUITES, markdown, read_table
from benchmarks.chart import draw_chart
from tests.processes import ROOT


def test_the_mean_covers_quick_and_lost_fits():
    rows = [
        {"Job": "a", "Peer": "p", "Peer's time": "2 s", "Speed-up": "8.00x"},
        {"Job": "b", "Peer": "p", "Peer's time": "2 ms", "Speed-up": "0.50x"},
    ]
    assert "Over all 2 fits, the geometric mean is 2.00x" in markdown("sweep", rows)


def test_the_chart_has_a_bar_for_each_speed_up():
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    ratios = re.findall(r"(?:\d m?s \||:) ([\d.]+)x \|", page)
    figure = draw_chart({suite: read_table(page, suite) for suite in SUITES})
    ends = [bar.get_x() + bar.get_width() for axes in figure.axes for bar in axes.patches]
    assert sorted(ends) == pytest.approx(sorted(map(float, ratios)))
