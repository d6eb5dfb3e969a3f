"""Checkpoints hold a run's state, survive any break, and never end a fit."""

import numpy as np
import pytest

from tests.processes import python
from tfregress import TFRegressWarning
from tfregress.errors import RunFolderError
from tfregress.rows.checkpoints import Checkpoints


class Killed(BaseException):
    """Unlike Ctrl-C, it leaves no time to save."""


def nested_run(journal, tick):
    """Three loops of four steps, each step with an inner result, and between them a failure."""

    def loop(seed):
        done, total = journal.kept() or (0, np.full(2, seed))
        while done < 4:
            (gain,) = journal.remember(lambda: (tick() + total * 2 + done,))  # noqa: B023
            gain += 1
            done, total = done + 1, gain
            journal.keep(lambda: (done, total))  # noqa: B023
        return total, "converged"

    def fail():
        journal.remember(lambda: (tick(),))
        raise ValueError

    answers = []
    for seed in range(3):
        total, stop = journal.remember(lambda seed=seed: loop(seed))
        answers.append((total.tolist(), str(stop)))
        with pytest.raises(ValueError):
            journal.remember(fail)
    return answers


class Ticks:
    def __init__(self, last=None, error=None):
        self.count, self._last, self._error = 0, last, error

    def __call__(self):
        if self.count == self._last:
            raise self._error
        self.count += 1
        return 0


@pytest.mark.parametrize(("error", "seconds"), [(Killed, 0), (KeyboardInterrupt, 1000)])
@pytest.mark.parametrize("last", range(1, 15))
def test_a_run_broken_anywhere_repeats_no_finished_step(tmp_path, error, seconds, last):
    folder = tmp_path / "sales[1]"
    with pytest.raises(error), Checkpoints(folder, seconds=seconds) as journal:
        nested_run(journal, Ticks(last, error))
    with Checkpoints(folder, seconds=seconds) as journal:
        assert journal.resume()
        answers = nested_run(journal, ticks := Ticks())
    # Four steps of t -> 2 t + step + 1 give 16 t + 26.
    assert answers == [([16 * seed + 26] * 2, "converged") for seed in range(3)]
    assert 0 <= ticks.count - (15 - last) <= last // 5  # Only failed steps are tried again.
    assert not folder.exists()


def test_only_the_latest_state_is_saved(tmp_path):
    journal, state = Checkpoints(tmp_path, seconds=0), np.zeros(10_000)

    def loop():
        for _ in range(20):
            journal.remember(lambda: (state,))
            journal.keep(lambda: (state,))
        (file,) = tmp_path.iterdir()
        assert file.stat().st_size < 1.1 * state.nbytes
        return (1,)

    journal.remember(loop)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2000


def test_a_short_run_touches_nothing(tmp_path):
    with Checkpoints(tmp_path / "unused", identify=pytest.fail) as journal:
        journal.remember(lambda: journal.keep(pytest.fail) or (1,))
    assert not list(tmp_path.iterdir())


def test_checkpoints_need_no_tensorflow():
    script = "import sys, tfregress.rows.checkpoints; print('tensorflow' in sys.modules)"
    assert python(script).stdout == "False\n"


def test_a_failure_to_write_warns_once_and_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    journal = Checkpoints(tmp_path, seconds=0)
    journal.remember(lambda: (1,))
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.warns(TFRegressWarning, match="No space left") as caught:
        assert [journal.remember(lambda: (2,)) for _ in range(3)] == [(2,)] * 3
    assert len(caught) == len(list(tmp_path.iterdir())) == 1
    assert (resumed := Checkpoints(tmp_path)).resume()
    assert [resumed.remember(lambda: (3,)) for _ in range(2)] == [(1,), (3,)]


def test_a_damaged_checkpoint_counts_as_none_and_another_runs_is_refused(tmp_path):
    Checkpoints(tmp_path, lambda: ("a", {"alpha": 1}), seconds=0).remember(lambda: (1,))
    for identity, cause in [(("b", {"alpha": 1}), "data"), (("a", {"alpha": 2}), "settings")]:
        with pytest.raises(RunFolderError, match=f"other {cause}"):
            Checkpoints(tmp_path, lambda identity=identity: identity).resume()
    (file,) = tmp_path.iterdir()
    for length in (300, 3, 0):
        file.write_bytes(file.read_bytes()[:length])
        assert not Checkpoints(tmp_path, lambda: ("a", {"alpha": 1})).resume()
