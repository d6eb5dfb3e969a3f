"""The benchmarks' page is drawn from their results, and leaves out no loss."""

import re

import pytest

from benchmarks import page, results
from benchmarks.__main__ import PAGE, SUITES
from benchmarks.chart import draw_chart
from benchmarks.results import versus


def test_the_page_is_up_to_date_and_shows_every_suite():
    text = PAGE.read_text(encoding="utf-8")
    assert page.filled(text, results.read()) == text
    names = " ".join(re.findall(r"<!-- (.+) -->", text)).split()
    shown = list(dict.fromkeys(name.partition("/")[0] for name in names))
    assert shown == list(SUITES) == list(results.read())


def test_the_page_shows_every_loss_in_bold():
    for suite, records in results.read().items():
        lost = [record for record in results.races(records) if results.speed_up(record) < 1]
        for record in lost:
            assert f"**{results.speed_up(record):.2f}x**" in page.block({suite: records})


def test_the_mean_covers_quick_and_lost_fits():
    records = [versus("a", 0.25, "p", 2), versus("b", 0.004, "p", 0.002)]
    assert "2.00x; the peer is faster in 1 of 2" in page.block({"sweep": records})


def test_each_peer_of_the_networks_has_its_own_mean():
    records = [versus(job, 1, "fit", seconds) for job, seconds in [("a", 18), ("b", 0.5)]]
    records += [versus(job, 1, "tuned", seconds) for job, seconds in [("a", 1), ("b", 0.25)]]
    assert page.block({"networks": records}).endswith("| 3.00x | **0.50x** |")


def test_an_absent_peer_is_named():
    assert "fixest: not measured" in page.block({"fixed_effects": [versus("a", 1, "fixest", None)]})


def test_a_gpu_has_a_table_once_it_is_measured():
    assert "No GPU" in page.block({"gpu": [{"job": "a", "seconds": None}]})
    assert "| a | 1 s | 4.00x glum |" in page.block({"gpu": [versus("a", 1, "glum", 4)]})


def test_the_chart_has_a_bar_for_each_speed_up():
    kept = results.read()
    timed = [record for records in kept.values() for record in records if record.get("seconds")]
    ratios = [own["peer_seconds"] / own["seconds"] for own in timed if own.get("peer_seconds")]
    ends = [bar.get_x() + bar.get_width() for axes in draw_chart(kept).axes for bar in axes.patches]
    assert ends == pytest.approx(ratios)


def test_rerunning_some_jobs_keeps_the_other_records():
    old = [{"job": "a", "seconds": 1}, {"job": "b", "seconds": 2}, {"job": "b", "seconds": 3}]
    new = [{"job": "c", "seconds": 4}, {"job": "a", "seconds": 5}]
    assert [record["seconds"] for record in results.merged(old, new)] == [5, 2, 3, 4]
