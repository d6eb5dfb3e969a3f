"""What the server counts for Prometheus. No label holds text that a client chose."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.responses import Response

from tfregress.prediction.ranges import Outside

_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    """One server's metrics.

    Args:
        routes: The routes whose counts start at zero, so that a first request shows as a rise.
        newest: Gives the number of the version that answers by default.
    """

    def __init__(self, routes: Iterable[str], newest: Callable[[], int]) -> None:
        registry = CollectorRegistry()
        self._registry = registry

        # Finding a series by its labels takes longer than counting, so each is found once.
        def counter(name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
            return cache(Counter(f"tfregress_{name}", meaning, labels, registry=registry).labels)

        self._requests = counter("requests", "Requests, by their HTTP status.", "route", "status")
        self._errors = counter("errors", "Requests with a status of 400 or more.", "route")
        self.unknown_levels = counter(
            "unknown_levels", "Cells with a level that training did not have.", "column"
        )
        self._outside = counter(
            "out_of_range", "Cells with a number far outside the training range.", "column"
        )
        seconds = Histogram(
            "tfregress_request_duration_seconds",
            "The time from a request's headers until its answer is ready.",
            ["route"],
            registry=registry,
            buckets=_BUCKETS,
        )
        self._seconds = cache(seconds.labels)
        version = Gauge("tfregress_model_version", "The default version.", registry=registry)
        version.set_function(newest)
        for route in routes:
            self._requests(route, 200)
            self._errors(route)
            self._seconds(route)

    def start_at_zero(self, categories: Iterable[str], numbers: Iterable[str]) -> None:
        """Give some columns their series, so that a first event shows as a rise."""
        for column in categories:
            self.unknown_levels(column)
        for column in numbers:
            self._outside(column)

    def count_outside(self, found: Mapping[str, Outside]) -> None:
        for column, outside in found.items():
            self._outside(column).inc(outside.cells)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)
        if status >= 400:
            self._errors(route).inc()

    def page(self) -> Response:
        return Response(generate_latest(self._registry), media_type=_TEXT_FORMAT)
