import pytest

from tfregress.solvers.least_squares import least_squares, least_squares_within


@pytest.fixture(params=[least_squares, least_squares_within], ids=["dense", "absorbed"])
def each_least_squares(request, monkeypatch):
    """Run a test with each solver of least squares. Only a category can be absorbed."""

    def choose(problem):
        return request.param if problem.design.basis.levels else least_squares

    monkeypatch.setattr("tfregress.solvers.solve.choose", choose)
