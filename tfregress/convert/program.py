"""A whole model as one list of steps, from raw columns to answers. Both back ends render it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tfregress.errors import SettingError
from tfregress.families import Family
from tfregress.families.logged import Logged
from tfregress.prediction.predictor import Predictor
from tfregress.rows.schema import Schema
from tfregress.terms.form import Form, Operand, as_form, nested, total

# A column whose mean is more deviations than this from zero is centred first, to keep its digits.
_FAR_FROM_ZERO = 1000


class ProgramStep(NamedTuple):
    """A `Form`, whose operands are the positions of earlier steps.

    A model has these operations beside those of its terms:

    | Operation | Gives |
    |---|---|
    | `number` | the column `data`, as a number or in days, with a gap for a missing value |
    | `level` | the index of the column's level. One that training did not have comes last |
    | `fill` | its operand, or `data` in place of a gap |
    | `finite` | its operand, or no answer for a row that `predict` would refuse |
    | `greater` | the greater of two numbers |
    | `first_equal` | the index of the first of its other operands that equals its first |
    """

    operation: str
    operands: tuple[int, ...]
    data: Any


@dataclass(frozen=True)
class ScoringProgram:
    """Steps in an order in which they can run. No two are the same.

    Attributes:
        prediction: The step that gives the prediction, or the index of the predicted class.
        probabilities: The step of each class's probability.
    """

    schema: Schema
    steps: list[ProgramStep]
    prediction: int
    probabilities: list[int]

    @classmethod
    def of(cls, predictor: Predictor) -> Self:
        schema = predictor.schema
        etas = [_eta(predictor, output) for output in range(predictor.coef.shape[1])]
        if schema.classes is None:
            answers = [_mean(predictor.family, etas[0])]
        elif len(etas) == 1:
            answers = [_choice_of_two(schema, etas[0]), *_softmax([as_form(0), *etas])]
        else:
            answers = [_first_greatest(etas), *_softmax(etas)]
        steps, (prediction, *probabilities) = _flattened(answers)
        return cls(schema, steps, prediction, probabilities)

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return [step.data for step in self.steps if step.operation in ("number", "level")]


def _eta(predictor: Predictor, output: int) -> Form:
    """State `Predictor.block_eta` for one output."""
    basis = predictor.basis
    coef = predictor.coef[:, output]
    free: list[Operand] = [coef[0]]
    smooth: list[Operand] = []
    beyond: list[Operand] = []
    for span, term in basis.placed():
        if not term.size:
            continue
        numbers = [Form("number", data=name) for name in term.columns[: len(term.numbers)]]
        levels = [Form("level", data=name) for name in term.columns[len(term.numbers) :]]
        if not term.sees_gaps:
            fills = basis.fill[term.numbers].tolist()
            numbers = [Form("fill", (x,), fill) for x, fill in zip(numbers, fills, strict=True)]
        if term.goes_on:
            beyond.append(term.form_beyond(numbers, levels, output))
        scaling = term.scaling_or_identity
        center = scaling.center
        if term.plain:
            shifts = np.where(scaling.distances > _FAR_FROM_ZERO, center, 0)
            numbers = [x - shift for x, shift in zip(numbers, shifts, strict=True)]
            center = center - shifts
        slopes = coef[span] / scaling.scale
        parts = smooth if term.is_smooth and basis.limits is not None else free
        parts += [term.form(numbers, levels, slopes), -center @ slopes]
    if basis.limits is not None:
        free.append(total(smooth).clip(*basis.limits))
    eta = total([*free, *beyond, *_offsets(predictor.schema)])
    return Form("finite", (eta,)).clip(low=predictor.floor)


def _offsets(schema: Schema) -> list[Form]:
    """Nothing fills their gaps, so a row with one has no answer."""
    numbers = {column.name: Form("number", data=column.name) for column in schema.offset_columns}
    return [x.log() if name == schema.exposure else x for name, x in numbers.items()]


def _mean(family: Family, eta: Form) -> Form:
    if family.to_json().get("own_mean"):
        raise SettingError(
            f"The family {family.name} defines its own mean, which cannot be converted. "
            "Only the SavedModel holds that."
        )
    if family.link == "identity":
        return eta
    if family.link == "logit":
        return _softmax([as_form(0), eta])[1]
    if isinstance(family, Logged):
        eta = eta + np.log(family.smearing)
    return Form("finite", (eta.exp(),))


def _greatest(numbers: Sequence[Form]) -> Form:
    return nested(numbers, 2, lambda pair: Form("greater", pair))


def _softmax(etas: Sequence[Form]) -> list[Form]:
    greatest = _greatest(etas)
    odds = [(eta - greatest).exp() for eta in etas]
    whole = total(odds)
    return [own / whole for own in odds]


def _first_greatest(numbers: Sequence[Form]) -> Form:
    return Form("first_equal", (_greatest(numbers), *numbers))


def _choice_of_two(schema: Schema, eta: Form) -> Form:
    """As in `Schema.choose`, a row right at the threshold is not of the positive class."""
    if schema.positive_is_first:
        return eta.interval([schema.boundary])
    return _first_greatest([as_form(schema.boundary), eta])


def _flattened(answers: Sequence[Form]) -> tuple[list[ProgramStep], list[int]]:
    """List each distinct step after its operands. It does not recurse, since forms may be deep."""
    positions: dict[ProgramStep, int] = {}
    placed: dict[Form, int] = {}
    waiting = list(reversed(answers))
    while waiting:
        form = waiting[-1]
        unplaced = [operand for operand in form.operands if operand not in placed]
        if unplaced:
            waiting += reversed(unplaced)
            continue
        step = ProgramStep(form.operation, tuple(placed[one] for one in form.operands), form.data)
        placed[waiting.pop()] = positions.setdefault(step, len(positions))
    return list(positions), [placed[answer] for answer in answers]
