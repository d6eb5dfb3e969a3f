"""The benchmarks race the right peer, and their data are as described."""

import time

import numpy as np
import pytest

from benchmarks import problems, race
from benchmarks.harness import Timing
from benchmarks.outside import forked


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(race, "turn", lambda job: Timing(1.0, job()))
    monkeypatch.setattr(race, "CORES", 2)
    monkeypatch.setattr(race.gc, "freeze", lambda: None)
    monkeypatch.delenv("BENCH_PEERS", raising=False)


def peer(seconds_a_digit, slack=1.0, tries=None, **options):
    """Make a peer whose objective is 1 + slack × tolerance, and that is slower on two threads."""

    def fit(tolerance, threads):
        if tries is not None:
            tries.append(tolerance)
        return Timing(-np.log10(tolerance) * seconds_a_digit * threads, 1 + slack * tolerance)

    return race.Peer(fit, **options)


def winner(peers):
    (record,) = race.race("job", lambda: 1.0, peers, float, Timing(1.0, 1.0))
    return record["peer"], round(record["peer_seconds"], 9)


def test_the_fastest_peer_that_arrives_wins_at_its_loosest_tolerance():
    peers = {"slow": peer(1), "never": peer(0.01, slack=1e9), "fast": peer(0.5, slack=0.005)}
    assert winner(peers) == ("fast", 4)


def test_a_peer_may_win_on_one_thread():
    peers = {"plain": peer(0.4, slack=0.5), "clumsy": peer(0.5, slack=0.5, also_serial=True)}
    assert winner(peers) == ("clumsy, one thread", 3)


def test_a_remembered_search_is_not_repeated_unless_its_finalists_fail(monkeypatch, tmp_path):
    monkeypatch.setenv("BENCH_PEERS", str(tmp_path / "peers.json"))
    tries = []
    peers = {"fast": peer(0.1, slack=0.5), "slow": peer(1, slack=0.5, tries=tries)}
    assert winner(peers) == ("fast", 1.2)
    assert tries
    tries.clear()
    assert winner(peers) == ("fast", 1.2)
    assert not tries
    assert winner(peers | {"fast": peer(0.1, slack=1e9)}) == ("slow", 12)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_peer_in_a_child_can_be_cut_short():
    def endless(tolerance):
        while time.process_time() < 30:  # So that a failure cannot hang the tests.
            pass

    with pytest.raises(TimeoutError), race._deadline(0.5):
        forked(endless).fit(1e-4, 1)


@pytest.mark.parametrize("condition", [10, 1e6, 1e12])
def test_scaling_does_not_undo_the_condition_number(condition):
    X = problems.scaled(problems.conditioned(5000, 30, condition))
    assert condition / 2 < np.linalg.cond(X) < 2 * condition
