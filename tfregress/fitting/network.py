"""Adding a network to a fitted formula, as far as it helps on rows that neither has seen.

Each member of the network leaves out one fold, and so does a refit of the formula. On those folds
the two are blended, and the loss of the best blend stops the training and sets the share.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tfregress.diagnostics.importance import column_deviations
from tfregress.errors import DivergenceError, Notice
from tfregress.families import Family
from tfregress.families.logged import Logged
from tfregress.fitting.spec import Spec
from tfregress.prediction.correction import Correction
from tfregress.prediction.embedding import Embedding
from tfregress.prediction.predictor import Predictor
from tfregress.process.forks import refuse_after_fork
from tfregress.rows.block import Block, dense
from tfregress.rows.runtime import Runtime
from tfregress.rows.source import Source, systematic
from tfregress.rows.splitter import Splitter
from tfregress.rows.threads import blas_threads
from tfregress.solvers.choice import choose
from tfregress.solvers.problem import Penalty
from tfregress.solvers.solution import Solution

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 50, 100_000, 2**24
_MOST_NUMBERS, _MOST_MEMBERS = 256, 10
# With so many rows for each coefficient, leaving out a fold would hardly change the formula.
_ROWS_A_COEFFICIENT = 200
_SHARES = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0])
# A held-out row is predicted by one member. The mean of all is less noisy, and earns more.
_FOR_THE_MEAN = 1.2
# The gain must be so many standard errors.
_CAUTION = 1.0
_PERMUTED_ROWS = 256


class Added(NamedTuple):
    """What became of a network.

    Attributes:
        predictor: With the network, if it was kept.
        facts: What `run.json` says of it.
        held: If it was kept, the rows that were held out, with offsets that turn the formula's
            predictions into the out-of-fold ones of the whole model.
    """

    predictor: Predictor
    facts: dict[str, Any] | None = None
    history: pd.DataFrame | None = None
    notices: tuple[Notice, ...] = ()
    held: Block | None = None


@dataclass(frozen=True)
class FoldedRows:
    """The rows that a network is trained and judged on, as the loss takes them.

    Attributes:
        train, held: `[members, rows]`, how often each member trains on each row and is judged.
        eta: `[rows, members, outputs]`, from the formula as refitted to each member's rows.
    """

    rows: Block
    family: Family
    train: np.ndarray
    held: np.ndarray
    eta: np.ndarray

    @classmethod
    def of(cls, solution: Solution, predictor: Predictor, splitter: Splitter, spec: Spec) -> Self:
        design = solution.problem.design
        source, schema = design.source, design.schema
        folds = splitter.folds(spec.folds, source, schema, spec.seed)
        members = range(min(len(folds), _MOST_MEMBERS))
        cells = design.density * len(schema.columns) + len(members) * schema.outputs
        weighted = np.flatnonzero(source.column(lambda block: block.weight > 0))
        taken = weighted[systematic(len(weighted), min(_MOST_ROWS, int(_MOST_CELLS / cells)))]
        rows = splitter.marked(source).take(taken)
        train = np.array([folds.train(member)[taken] for member in members])
        held = np.array([folds.held(member)[taken] for member in members])

        coefs = [predictor.coef] * len(members)
        if len(taken) == len(weighted) < _ROWS_A_COEFFICIENT * design.basis.size:
            coefs = [_refit(solution, rows.reweighted(times).weighted_rows()) for times in train]
        refits = [replace(predictor, coef=coef) for coef in coefs]
        eta = [_each_block(refit.formula_eta, rows, design.basis.made) for refit in refits]
        return cls(rows, solution.problem.family, train, held, np.stack(eta, axis=1))

    def held_codes(self) -> np.ndarray:
        """List each member's held-out codes, with -1 for a level that its training did not have."""
        parts = []
        for train, held in zip(self.train > 0, self.held > 0, strict=True):
            codes = self.rows.codes[held]
            for column, known in zip(codes.T, self.rows.codes[train].T, strict=True):
                column[~np.isin(column, known)] = -1
            parts.append(codes)
        return np.concatenate(parts)


def _each_block(step: Callable[[Block], np.ndarray], rows: Block, width: int) -> np.ndarray:
    """Apply a step to some rows in blocks, since each row grows to `width` numbers in it."""
    return np.concatenate(list(Source.of_block(rows).cut_for(width).each(step)))


def _refit(solution: Solution, rows: Block) -> np.ndarray:
    """Fit the same terms to other rows, with the same penalties and any nuisance as it is."""
    problem = solution.problem
    if not len(rows):
        return solution.coef
    design = replace(
        problem.design,
        source=Source.of_block(rows),
        rows=len(rows),
        weight=float(rows.weight.sum()),
        known_sums=(),
        keeps_matrix=True,
    )
    problem = replace(problem, design=design)
    if not problem.penalty.alpha:  # A slight ridge gives any rows an optimum.
        ridge = 1e-6 if problem.family.link == "identity" else 1.0
        unit = problem.null.curvature.mean()
        problem = replace(problem, penalty=Penalty(ridge * min(unit, 1) / problem.count))
    return choose(problem)(problem, solution.coef, 1e-4).coef


@dataclass
class _Judge:
    """Scores the members on their own folds, and keeps the best that it is shown.

    Attributes:
        untrained: The correction, without members.
        scale, centre: The unit of the members' outputs, and the formula's mean `eta`.
        floor: The predictor's. The network gets no credit for an error that this already mends.
        best, share, blend: The best members, their share, and the held-out `eta` that those give.
    """

    sample: FoldedRows
    inputs: np.ndarray
    untrained: Correction
    scale: float
    centre: np.ndarray
    floor: float
    best: Correction = field(init=False)
    blend: np.ndarray = field(init=False)
    share: float = 0.0
    least: float = np.inf

    def __post_init__(self) -> None:
        self.members, self.places = np.nonzero(self.sample.held)
        self.rows = self.sample.rows.take(self.places)
        self.eta = self.sample.eta[self.places, self.members]
        self.weight = self.rows.weight / self.rows.weight.sum()
        self.perfect = self.sample.family.perfect_loss(Source.of_block(self.rows))
        self.alone = self.weight @ self.losses(self.eta)

    def losses(self, eta: np.ndarray) -> np.ndarray:
        family = self.sample.family
        losses = family.numpy_loss(self.rows.target, family.eta(np.maximum(eta, self.floor)))
        return np.fmin(losses, 1e100) - self.perfect

    def __call__(self, kernels: list[np.ndarray], biases: list[np.ndarray]) -> float:
        """Return the loss of the best blend, over that of the formula alone."""
        correction = replace(self.untrained, kernels=tuple(kernels), biases=tuple(biases))
        correction = correction.rescaled(self.scale, correction.replaced * self.centre)
        outputs = [
            correction.outputs(self.inputs[np.flatnonzero(held)], member)
            for member, held in enumerate(self.sample.held)
        ]
        added = np.concatenate(outputs) - correction.replaced * _less_offset(self.eta, self.rows)
        blends = [self.weight @ self.losses(self.eta + share * added) for share in _SHARES]
        if min(blends) < self.least:
            self.least, self.share = min(blends), float(_SHARES[np.argmin(blends)])
            self.best, self.blend = correction, self.eta + self.share * added
        return min(blends) / self.alone

    def gain(self) -> tuple[float, float]:
        """Return the share of the formula's loss that the best blend saves, and its error."""
        alone = self.losses(self.eta)
        saved = alone - self.losses(self.blend)
        gain = self.weight @ saved
        parts = self.rows.sums_by_group(self.weight * (saved - gain / self.alone * alone))
        return float(gain / self.alone), float(np.linalg.norm(parts) / self.alone)


def add_network(spec: Spec, solution: Solution, predictor: Predictor, splitter: Splitter) -> Added:
    design = solution.problem.design
    if design.rows < _FEWEST_ROWS:
        return _dropped(predictor, f"it needs at least {_FEWEST_ROWS} rows")
    refuse_after_fork("train a network")
    runtime = Runtime(progress=design.source.runtime.progress)
    with blas_threads(1):
        sample = FoldedRows.of(solution, predictor, splitter, spec)
        return _trained(sample, predictor, spec.seed, spec.device, runtime)


def _trained(
    sample: FoldedRows, predictor: Predictor, seed: int, device: str, runtime: Runtime
) -> Added:
    """Train the members, and keep a share of them if they gain enough."""
    from tfregress.training.ensemble import TrainingTask, train_members

    rows, family = sample.rows, sample.family
    embedding = _embedding(predictor, rows)
    if not embedding.width:
        return _dropped(predictor, "it reads no dates, and there is no other column for it")
    if not (sample.held.any() and sample.train.any(axis=1).all()):
        return _dropped(predictor, "the rows cannot be split into folds")
    inputs = _each_block(lambda block: embedding(block).astype(np.float32), rows, embedding.width)

    # Members that learn the whole target err in other ways than the formula, and so add more to
    # it. They can only if they see all that it does. Otherwise they start from its predictions.
    replaced = float(_sees_all(embedding, predictor, rows))
    own = _less_offset(sample.eta, rows)
    centre = np.average(own.mean(axis=1), 0, rows.weight)
    start = sample.eta - replaced * (own - centre)
    scale = 1.0
    if family.link == "identity":
        distances = np.abs(rows.target - start[..., 0].mean(axis=1))
        scale = 1.25 * _typical(distances, rows.weight, family)
    untrained = Correction(embedding, (), (), replaced)
    judge = _Judge(sample, inputs, untrained, scale, centre, predictor.floor)
    constant = np.broadcast_to(judge.eta.mean(axis=0), judge.eta.shape)
    if judge.alone <= 1e-9 * (judge.weight @ judge.losses(constant)):
        return _dropped(predictor, "the formula fits exactly")

    weight = sample.train * rows.weight
    unit = _typical(judge.losses(judge.eta), judge.weight, family)
    weight = weight / weight.mean(axis=1, keepdims=True) / unit
    task = TrainingTask(
        family, inputs, rows.target.astype(np.float64), start, weight.T, scale, unit / judge.alone
    )
    try:
        history = train_members(task, judge, seed, device, runtime)
    except DivergenceError:
        return _dropped(predictor, "its training diverged")

    gain, error = judge.gain()
    facts: dict[str, Any] = {"rows": len(rows), "members": len(sample.held)}
    facts |= {"gain": gain, "gain_error": error}
    if not gain > _CAUTION * error:
        dropped = _dropped(predictor, "what it gains on unseen rows is within their noise")
        return dropped._replace(facts=facts | {"share": 0.0}, history=history)
    share = min(_FOR_THE_MEAN * judge.share, 1.0)
    held = replace(judge.rows, codes=sample.held_codes())
    beyond = judge.blend - _each_block(predictor.formula_eta, held, predictor.basis.made)
    held = replace(held, offset=held.plus_offset(beyond[:, 0]))
    predictor = _with_correction(predictor, judge, share)
    facts |= {"share": share, "importances": _deviations(predictor, rows)}
    return Added(predictor, facts, history, held=held)


def _dropped(predictor: Predictor, reason: str) -> Added:
    notice = Notice(f"The network was dropped, since {reason}. The model is the formula alone.")
    return Added(predictor, {"share": 0.0}, notices=(notice,))


def _typical(sizes: np.ndarray, weight: np.ndarray, family: Family) -> float:
    """Return a mean. Under a robust loss, outliers count only as much as other large sizes."""
    cap = np.inf if family.is_likelihood else np.quantile(sizes, 0.9)
    return float(np.average(np.minimum(sizes, cap if cap > 0 else np.inf), weights=weight))


def _less_offset(eta: np.ndarray, rows: Block) -> np.ndarray:
    return eta if rows.offset is None else (eta.T - rows.offset).T


def _embedding(predictor: Predictor, rows: Block) -> Embedding:
    """Read the numbers that matter most to the formula. Dates are left to it, to forecast."""
    names = predictor.schema.number_names
    ranked = np.argsort(-column_deviations(predictor, names, {}), kind="stable")
    undated = [at for at in ranked if names[at] not in predictor.schema.date_names]
    numbers = np.array(undated[:_MOST_NUMBERS], np.intp)
    return Embedding.of(rows, numbers, predictor.basis.fill[numbers])


def _sees_all(embedding: Embedding, predictor: Predictor, rows: Block) -> bool:
    """Tell whether the network has each column of the formula, and most rows' levels in it."""
    schema = predictor.schema
    covered = np.bincount(embedding.levels[0], embedding.shares, len(schema.levels))
    seen = {schema.number_names[at] for at in embedding.numbers}
    seen.update(itertools.compress(schema.levels, covered > 0.5))
    return seen.issuperset(predictor.basis.columns)


def _with_correction(predictor: Predictor, judge: _Judge, share: float) -> Predictor:
    """Add a share of the best members, and make the predictions unbiased again."""
    correction = replace(judge.best.rescaled(share), replaced=share * judge.best.replaced)
    family = predictor.family
    if isinstance(family, Logged):
        family = family.corrected(Source.of_block(replace(judge.rows, offset=judge.blend[:, 0])))
    elif family.fits_mean and family.outputs == 1:
        rows = judge.sample.rows

        def shift(predict: Callable[[Block], np.ndarray]) -> float:
            eta = _each_block(predict, rows, predictor.basis.made)
            return family.best_shift(Source.of_block(replace(rows, offset=eta[:, 0])))

        # The formula's own shift, before any floor, is the chance of the sample.
        blended = replace(predictor, correction=correction)
        correction = correction.rescaled(1, shift(blended.block_eta) - shift(predictor.formula_eta))
    return replace(predictor, family=family, correction=correction)


def _deviations(predictor: Predictor, rows: Block) -> dict[str, float]:
    """Measure how far the whole model's `eta` moves with each column that the network reads."""
    assert predictor.correction is not None
    schema = predictor.schema
    count = min(_PERMUTED_ROWS, _MOST_CELLS // 8 // len(schema.columns) + 2)
    random = np.random.default_rng(0)
    rows = rows.take(random.choice(len(rows), count, p=rows.weight / rows.weight.sum()))
    rows = replace(rows, numbers=dense(rows.numbers))
    eta = predictor.block_eta(rows)

    def deviation(part: str, at: int) -> float:
        swapped = getattr(rows, part).copy()
        swapped[:, at] = np.roll(swapped[:, at], 1)
        moved = predictor.block_eta(replace(rows, **{part: swapped})) - eta
        return float(np.sqrt(np.square(moved).sum() / count / 2))

    numbers = predictor.correction.embedding.numbers
    found = {schema.number_names[at]: deviation("numbers", at) for at in numbers}
    return found | {name: deviation("codes", at) for at, name in enumerate(schema.levels)}
