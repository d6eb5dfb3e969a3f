"""What the smooth terms of a solved problem may do on rows unlike those that it had."""

from dataclasses import replace

import numpy as np

from tfregress.solvers.design import Design
from tfregress.solvers.solution import Solution
from tfregress.terms.basis import Basis
from tfregress.terms.continuation import continued
from tfregress.terms.shrunk import Shrunk


def for_new_rows(solution: Solution, basis: Basis, coef: np.ndarray, link: str) -> Basis:
    """Let the curves go on past the training rows, and under a log link limit their sum.

    Shrunk levels alone cannot run wild, so they get no limits, and their tables stay exact.

    Args:
        link: That of the predictions, which is the log if the target's log was fitted.
    """
    problem, design = solution.problem, solution.problem.design
    noise = solution.smoothing.noise if solution.smoothing else 0.0
    variance = noise / max(problem.null.curvature.mean(), 1e-300)
    basis = continued(basis, coef, design.source, variance, link != "identity", design.schema)
    has_curves = any(term.is_smooth and not isinstance(term, Shrunk) for term in basis.terms)
    if link == "log" and has_curves:
        return replace(basis, limits=_limits(design, coef))
    return basis


def _limits(design: Design, coef: np.ndarray) -> tuple[float, float]:
    """Add up the ranges of the trends in time, of the seasons, and of the other smooth terms.

    The latest trend will meet every season and every kind of row, though it has not done so yet.
    """
    groups: dict[tuple[bool, bool], np.ndarray] = {}
    for span, term in design.basis.placed():
        if term.is_smooth:
            group = design.schema.date_names.issuperset(term.columns), term.is_periodic
            groups.setdefault(group, np.zeros_like(coef))[span] = coef[span]
    low, high = np.sum([design.range_of_smooths(own) for own in groups.values()], axis=0)
    return float(low), float(high)
