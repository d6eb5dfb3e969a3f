"""Small fits against scikit-learn, where checks and statistics take most of the time."""

from .contest import Contest
from .harness import Row, each
from .problems import scaled, table
from .race import race


def small(job: str, shape: tuple[int, int], classes: int, alpha: float, l1: float) -> list[Row]:
    X, y = table(*shape, classes)
    contest = Contest(scaled(X) if l1 else X, y, alpha, l1)
    return race(job, contest.ours, contest.scikit_learn(), contest.objective, 1)


JOBS = each(
    small,
    {
        f"{model}, {rows:,} x {columns}": ((rows, columns), *settings)
        for rows, columns in [(100, 4), (1000, 10), (10_000, 30)]
        for model, *settings in [
            ("least squares", 0, 0, 0),
            ("lasso", 0, 0.01, 1),
            ("logistic", 2, 1 / rows, 0),
            ("softmax", 3, 1 / rows, 0),
        ]
    },
)
