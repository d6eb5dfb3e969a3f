"""A progress bar on standard error."""

import sys
import threading
from typing import Any, Self

from tqdm import tqdm

from tfregress.rows.runtime import Progress


class ProgressBar(Progress):
    """Shows the steps of a descent, or else the rows of the current pass."""

    def __init__(self, title: str) -> None:
        # A log file gets a line now and then; a terminal gets a live bar.
        pace = 0.1 if sys.stderr.isatty() else 5.0
        self._options: dict[str, Any] = {"mininterval": pace, "delay": 3 * pace, "miniters": 1}
        self._title = title
        self._passes = 1
        self._lock = threading.Lock()
        self._steps: tqdm | None = None
        self._rows = self._bar(
            "rows", postfix="pass 1", bar_format="{desc}: {n_fmt} rows{postfix} [{elapsed}]"
        )

    def rows_done(self, rows: int) -> None:
        with self._lock:
            self._rows.update(rows)

    def pass_done(self) -> None:
        self._passes += 1
        self._rows.n = self._rows.last_print_n = 0
        self._rows.set_postfix_str(f"pass {self._passes}", refresh=False)

    def steps_done(self, step: int, total: int | None, loss: float) -> None:
        if self._steps is None:
            self._rows.close()
            self._steps = self._bar("steps", total=total)
        self._steps.set_postfix_str(f"loss {loss:.6g}", refresh=False)
        self._steps.update(step - self._steps.n)

    def say(self, line: str) -> None:
        """Print a line on standard output. The bar comes back below it when it next moves."""
        if self._steps is not None and sys.stderr.isatty():
            self._steps.clear()
        print(line, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._rows.close()
        if self._steps is not None:
            self._steps.close()

    def _bar(self, unit: str, **options: Any) -> tqdm:
        return tqdm(
            desc=self._title,
            unit=f" {unit}",
            unit_scale=True,
            leave=False,
            **self._options,
            **options,
        )
