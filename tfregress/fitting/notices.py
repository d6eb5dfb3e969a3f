"""What a fit has to tell its user."""

import itertools
from collections.abc import Iterator

import numpy as np

from tfregress.errors import Notice
from tfregress.fitting.eventless import Eventless
from tfregress.fitting.monotone import binding_notices
from tfregress.inference.estimates import Estimates
from tfregress.prediction.predictor import Predictor, filled_notice
from tfregress.rows.source import Source
from tfregress.rows.weights import Weights
from tfregress.solvers.solution import Solution
from tfregress.terms.grouped import Bands, Lump


def fit_notices(
    predictor: Predictor,
    solution: Solution,
    estimates: Estimates,
    source: Source,
    weights: Weights,
    eventless: Eventless,
) -> tuple[Notice, ...]:
    """List the warnings, and then the other notes."""
    fallbacks, places = source.accelerator.report()
    return (
        *_solver_warnings(predictor, solution, estimates),
        *estimates.warnings,
        *(Notice(text, is_warning=True) for text in fallbacks),
        *_grouping_warnings(predictor, eventless),
        *eventless.notices,
        *binding_notices(solution, estimates),
        *_weight_notices(weights),
        *estimates.notices,
        *map(Notice, places),
    )


def _solver_warnings(
    predictor: Predictor, solution: Solution, estimates: Estimates
) -> Iterator[Notice]:
    """Warn of imputed values, constant and dependent columns, and a solver's failure."""

    def about_terms(wording: str, mask: np.ndarray) -> Notice:
        names = itertools.compress(predictor.term_names, mask)
        return Notice.naming(wording, names, is_warning=True)

    problem = solution.problem
    design = problem.design
    if design.missing.any():
        counts = zip(predictor.schema.number_names, design.missing.tolist(), strict=True)
        yield filled_notice(dict(counts))
    constant = design.constant
    if constant.any() and (predictor.coef[constant] == 0).all():
        yield about_terms("These columns are constant, and get coefficient 0: {}.", constant)
    dependent = estimates.dependent
    if dependent is not None and dependent.any():
        yield about_terms(
            "These terms are linearly dependent on others, so they are not identified and get no "
            "estimate: {}.",
            dependent,
        )
    unpenalised = np.count_nonzero(problem.l2 == 0) - 1 + design.intercept
    if not problem.penalty.alpha and unpenalised > design.rows:
        yield Notice(
            "There are more terms than rows, so this is one of many exact fits. "
            "A penalty, such as alpha='cv', will predict better.",
            is_warning=True,
        )
    if solution.stop.failed:
        yield Notice(f"The solver {solution.stop.value}.", is_warning=True)


def _grouping_warnings(predictor: Predictor, eventless: Eventless) -> Iterator[Notice]:
    """Warn of bands that have no rows, and of a pool that has them all."""
    for term in predictor.basis.terms:
        if isinstance(term, Lump) and term.size == 1:
            wording = "{} leaves only one level, so it has no effect."
            yield Notice.naming(wording, [term.label], spell=str, is_warning=True)
        if isinstance(term, Bands):
            empty = (term.shares == 0) & np.logical_not(eventless.masks.get(term.columns[0], False))
            if empty.any():
                names = itertools.compress(term.names(predictor.schema), empty)
                wording = "These bands have no rows, so they have no effect of their own: {}."
                if term.columns[0] in predictor.schema.monotone:
                    wording = "These bands have no rows, so their neighbours set their effects: {}."
                yield Notice.naming(wording, names, is_warning=True)


def _weight_notices(weights: Weights) -> Iterator[Notice]:
    """Say how the weights that the user gave were read. That is no cause for a warning."""
    if weights.uneven:
        yield Notice(
            "The weights were read as relative weights, so each row is one observation. If each "
            "is a count of rows, set weight_kind='counts' (--weight-kind counts)."
        )
    if weights.class_factors is not None:
        yield Notice(
            "Balancing or weighting the classes shifts the probabilities towards the classes that "
            "gain weight, so they no longer match how often each class occurs."
        )
