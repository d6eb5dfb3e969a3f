"""Sums over the rows of each segment, and the tables that are made of them.

A table's first row, or first set of rows, is for all segments together.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tfregress.diagnostics.lorenz import TENTHS, Lorenz, Points, RankedRows
from tfregress.diagnostics.scores import row_losses
from tfregress.prediction.predictor import Predictor, probabilities
from tfregress.rows.block import Block

_THRESHOLDS = (
    *(0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25),
    *(0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99),
)


def ratio(above: Any, below: Any) -> Any:
    """Divide, with NaN where the divisor is not above zero."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(below > 0, above / below, np.nan)


class SegmentTotals:
    """Takes blocks of rows, one after another.

    Args:
        rare: The position of the class whose recall and precision are among the scores.

    Attributes:
        event: The position of the class that counts as an event: the positive one of two, or
            else the rare one.
    """

    def __init__(self, predictor: Predictor, segments: int, rare: int = 0) -> None:
        schema = predictor.schema
        self._predictor = predictor
        self._segments = segments
        self._rare = rare
        self.event = rare if schema.outputs > 1 else int(not schema.positive_is_first)
        self._sums: dict[str, np.ndarray] = {}
        self._losses: list[str] = []
        self._ranked = RankedRows()
        self._thresholds = np.unique([*_THRESHOLDS, schema.threshold])
        # By segment, whether the row is an event, and how many thresholds it is above.
        self._decisions = np.zeros((segments, 2, len(self._thresholds) + 1))
        # A target of each segment. Squares are taken around it, so that no digits cancel.
        self._origins = np.full(segments, np.nan)

    def add(self, block: Block, segment: np.ndarray, eta: np.ndarray) -> None:
        self._add("rows", segment, None)
        self._add("weight", segment, block.weight)
        losses = row_losses(self._predictor, block, eta)
        self._losses = list(losses)
        for name, (values, weight) in losses.items():
            self._add(name, segment, values * weight)
            self._add(f"weight of {name}", segment, weight)
        if self._predictor.schema.labels:
            self._add_classes(block, segment, eta)
        else:
            self._add_numbers(block, segment, eta)

    def add_intervals(self, block: Block, segment: np.ndarray, ends: np.ndarray) -> None:
        low, high = ends.T
        self._add("rows with intervals", segment, None)
        self._add("weight with intervals", segment, block.weight)
        self._add("below", segment, block.weighted(block.target < low))
        self._add("above", segment, block.weighted(block.target > high))
        self._add("width", segment, block.weighted(high - low))

    def _add(self, name: str, segment: np.ndarray, values: np.ndarray | None) -> None:
        self._sums[name] = self._sums.get(name, 0) + np.bincount(segment, values, self._segments)

    def _add_numbers(self, block: Block, segment: np.ndarray, eta: np.ndarray) -> None:
        is_first = np.isnan(self._origins[segment])
        self._origins[segment[is_first]] = block.target[is_first]
        distance = block.target - self._origins[segment]
        self._add("distance", segment, block.weighted(distance))
        self._add("square", segment, block.weighted(distance**2))
        self._add("negative", segment[block.target < 0], None)

        predicted = np.ascontiguousarray(self._predictor.decide(eta), np.float64)
        rate, weight = predicted, block.weight
        if block.log_exposure is not None:
            exposure = np.exp(block.log_exposure)
            rate, weight = predicted / exposure, weight * exposure
        totals = block.weighted(block.target), block.weighted(predicted)
        self._ranked.add(Points(segment, rate, weight, *totals))

    def _add_classes(self, block: Block, segment: np.ndarray, eta: np.ndarray) -> None:
        schema = self._predictor.schema
        chosen = schema.choose(eta)
        is_rare, is_flagged = block.target == self._rare, chosen == self._rare
        self._add("correct", segment, block.weighted(chosen == block.target))
        self._add("rare", segment, block.weighted(is_rare))
        self._add("flagged", segment, block.weighted(is_flagged))
        self._add("caught", segment, block.weighted(is_rare & is_flagged))

        chances = probabilities(eta)
        if schema.outputs > 1:
            log_odds = {at: special.logit(chances[:, at]) for at in range(schema.outputs)}
        else:
            log_odds = {self.event: eta[:, 0] * (1.0 if self.event else -1.0)}
            passed = np.searchsorted(special.logit(self._thresholds), log_odds[self.event])
            cells = (2 * segment + (block.target == self.event)) * self._decisions.shape[2] + passed
            np.add.at(self._decisions.ravel(), cells, block.weight)
        for output, (at, score) in enumerate(log_odds.items()):
            totals = block.weight * (block.target == at), block.weight * chances[:, at]
            self._ranked.add(
                Points(segment * schema.outputs + output, score, block.weight, *totals)
            )

    def curves(self) -> Lorenz:
        """Rank all rows, and then each segment's. A softmax has a group for each class of each."""
        outputs = self._predictor.schema.outputs
        points = self._ranked.by_score()
        together = Lorenz.of(points._replace(group=points.group % outputs), outputs)
        apart = Lorenz.of(points, self._segments * outputs) if self._segments > 1 else together
        return Lorenz(*map(np.concatenate, zip(together, apart, strict=True)))

    def scores(self, curves: Lorenz) -> pd.DataFrame:
        schema = self._predictor.schema
        total = self._total
        table = {"rows": total("rows"), "weight": total("weight")}
        if schema.exposure:
            table["exposure"] = curves.weight
        means = {name: ratio(total(name), total(f"weight of {name}")) for name in self._losses}
        if schema.labels:
            each = curves.auc.reshape(-1, schema.outputs)
            auc = ratio(np.nansum(each, axis=1), (~np.isnan(each)).sum(axis=1))
            table["accuracy"] = ratio(total("correct"), total("weight"))
            table["recall"] = ratio(total("caught"), total("rare"))
            table["precision"] = ratio(total("caught"), total("flagged"))
            table |= means | {"auc": auc}
            gini = 2 * auc - 1
        else:
            table |= means | {"rmse": np.sqrt(means["rmse"])}
            table["r2"] = 1 - ratio(total("rmse"), self._variation())
            gini = np.where(total("negative") > 0, np.nan, curves.gini)
        totals = _against_expected(self._of_event(curves.actual), self._of_event(curves.expected))
        return pd.DataFrame(table | totals | {"gini": gini})

    def _variation(self) -> np.ndarray:
        """Return the targets' weighted sums of squares around their means."""
        weight, distance = self._sums["weight"], self._sums["distance"]
        within = self._sums["square"] - ratio(distance**2, weight)
        means = self._origins - np.nanmin(self._origins) + ratio(distance, weight)
        between = weight * (means - np.nansum(weight * means) / weight.sum()) ** 2
        return np.append(np.nansum(within + between), within)

    def lift(self, curves: Lorenz) -> pd.DataFrame:
        """The actual and the expected mean, or rate, in each tenth from the lowest."""
        weight = self._of_event(curves.weight).repeat(TENTHS) / TENTHS
        actual, expected = self._of_event(curves.tenths).reshape(-1, 2).T
        average = ratio(self._of_event(curves.actual), self._of_event(curves.weight))
        table = {"exposure" if self._predictor.schema.exposure else "weight": weight}
        table |= _against_expected(ratio(actual, weight), ratio(expected, weight))
        table["lift"] = ratio(table["actual"], average.repeat(TENTHS))
        tenths = np.resize(np.arange(1, TENTHS + 1), len(weight))
        return pd.DataFrame(table, pd.Index(tenths, name="tenth"))

    def classes(self, curves: Lorenz) -> pd.DataFrame:
        """Each of a softmax's classes against the rest."""
        labels = self._predictor.schema.labels * (self._segments + 1)
        table = _against_expected(curves.actual, curves.expected) | {"auc": curves.auc}
        return pd.DataFrame(table, pd.Index(labels, name="class"))

    def thresholds(self) -> pd.DataFrame:
        """What follows from flagging the rows whose probability is above each threshold."""
        weights = np.concatenate([self._decisions.sum(axis=0, keepdims=True), self._decisions])
        below = np.cumsum(weights, axis=2)[:, :, :-1]
        above = np.cumsum(weights[:, :, ::-1], axis=2)[:, :, -2::-1]
        cleared, missed = below[:, 0].ravel(), below[:, 1].ravel()
        alarms, caught = above[:, 0].ravel(), above[:, 1].ravel()
        weight = cleared + missed + alarms + caught
        table = {
            "flagged": ratio(caught + alarms, weight),
            "recall": ratio(caught, caught + missed),
            "precision": ratio(caught, caught + alarms),
            "false_positive_rate": ratio(alarms, alarms + cleared),
            "accuracy": ratio(caught + cleared, weight),
            "true_positives": caught,
            "false_positives": alarms,
            "false_negatives": missed,
            "true_negatives": cleared,
        }
        thresholds = np.resize(self._thresholds, len(weight))
        return pd.DataFrame(table, pd.Index(thresholds, name="threshold"))

    def coverage(self) -> pd.DataFrame:
        """The shares of the targets within, below and above their intervals, and the mean width."""
        weight = self._total("weight with intervals")
        table = {name: ratio(self._total(name), weight) for name in ("below", "above", "width")}
        covered = 1 - table["below"] - table["above"]
        return pd.DataFrame(
            {"rows": self._total("rows with intervals"), "covered": covered} | table
        )

    def _total(self, name: str) -> np.ndarray:
        return np.append(self._sums[name].sum(), self._sums[name])

    def _of_event(self, by_group: np.ndarray) -> np.ndarray:
        outputs = self._predictor.schema.outputs
        return by_group if outputs == 1 else by_group[self.event :: outputs]


def _against_expected(actual: np.ndarray, expected: np.ndarray) -> dict[str, np.ndarray]:
    return {"actual": actual, "expected": expected, "actual_over_expected": ratio(actual, expected)}
