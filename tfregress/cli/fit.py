"""`tfregress fit`."""

import enum
import math
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tfregress.cli.options import Json, reads_files
from tfregress.errors import SettingError
from tfregress.process.devices import DeviceOption
from tfregress.process.startup import uncollected

if TYPE_CHECKING:
    from tfregress.tables import ReadOptions


class Task(enum.StrEnum):
    REGRESSION = "regression"
    CLASSIFICATION = "classification"


class CovType(enum.StrEnum):
    CLASSIC = "classic"
    HC0 = "HC0"
    HC1 = "HC1"
    HC2 = "HC2"
    HC3 = "HC3"


class WeightKind(enum.StrEnum):
    RELATIVE = "relative"
    COUNTS = "counts"


Columns = list[str] | None


@reads_files
def fit(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Tables with the same columns.")],
    reading: "ReadOptions",
    target: Annotated[str | None, Option(help="The column to predict. Default: the last.")] = None,
    task: Annotated[Task | None, Option(help="Default: told from the target.")] = None,
    out: Annotated[Path | None, Option(help="Default: saved_models/<file's name>.")] = None,
    drop: Annotated[Columns, Option(help="Leave this column out. Repeat for more.")] = None,
    categorical: Annotated[Columns, Option(help="Read this column as categories.")] = None,
    keep: Annotated[Columns, Option(help="Use this column, even if it looks like an ID.")] = None,
    missing: Annotated[Columns, Option(help="A code for a missing value, such as -999.")] = None,
    weights: Annotated[str | None, Option(help="The column of row weights.")] = None,
    weight_kind: Annotated[
        WeightKind, Option(help="Whether only their ratios matter, or they count rows.")
    ] = WeightKind.RELATIVE,
    family: Annotated[
        str | None,
        Option(help="poisson, gamma, tweedie:1.5, negative-binomial, huber, quantile:0.9"),
    ] = None,
    exposure: Annotated[str | None, Option(help="The column that multiplies a rate.")] = None,
    offset: Annotated[str | None, Option(help="A column to add to the linear predictor.")] = None,
    cov_type: Annotated[
        CovType | None, Option(case_sensitive=False, help="The standard errors.")
    ] = None,
    cluster: Annotated[
        Columns, Option(help="Cluster the errors by this column, or by two.")
    ] = None,
    positive: Annotated[
        str | None, Option(help="The class to report on. Default: the second.")
    ] = None,
    threshold: Annotated[
        float | None,
        Option(min=0, max=1, help="Predict that class above this probability. Default: 0.5."),
    ] = None,
    formula: Annotated[
        str | None, Option(help="The terms, such as 'log(price) ~ log(area) * town'.")
    ] = None,
    auto: Annotated[bool, Option("--auto", help="Choose the formula, and print it.")] = False,
    network: Annotated[
        bool, Option("--network", help="Add a small network for what the formula misses.")
    ] = False,
    increasing: Annotated[
        Columns, Option(help="The prediction may only rise with this column. Repeat for more.")
    ] = None,
    decreasing: Annotated[Columns, Option(help="It may only fall with this column.")] = None,
    degree: Annotated[int, Option(min=1, help="The highest power of the numbers.")] = 1,
    alpha: Annotated[str | None, Option(help="The penalty's strength, or 'cv'.")] = None,
    l1_ratio: Annotated[float, Option(min=0, max=1, help="0 is ridge and 1 the lasso.")] = 0.0,
    intercept: Annotated[bool, Option(help="Fit an intercept.")] = True,
    standardize: Annotated[bool, Option(help="Penalise standardised columns.")] = True,
    balanced: Annotated[bool, Option("--balanced", help="Weigh the classes equally.")] = False,
    holdout: Annotated[float, Option(min=0, max=0.9, help="The share of rows to score on.")] = 0.2,
    holdout_by: Annotated[
        str | None, Option(help="Hold out this column's latest dates, or else its whole groups.")
    ] = None,
    holdout_random: Annotated[
        bool, Option("--holdout-random", help="Draw at random, even from a file in date order.")
    ] = False,
    seed: Annotated[int, Option(min=0, help="For the hold-out, folds and shuffles.")] = 0,
    learning_rate: Annotated[float | None, Option(help="Use gradient descent.")] = None,
    batch_size: Annotated[int | None, Option(min=1, help="Use gradient descent.")] = None,
    epochs: Annotated[int | None, Option(min=1, help="Use gradient descent.")] = None,
    optimizer: Annotated[str | None, Option(help="Use gradient descent: sgd, adam, ...")] = None,
    compare: Annotated[bool, Option("--compare", help="Train with Keras fit too.")] = False,
    json: Json = False,
    data_memory: Annotated[str | None, Option(help="Such as 256MB. Default: half of free.")] = None,
    device: Annotated[DeviceOption, Option(help="Where the fit runs.")] = DeviceOption.AUTO,
    jobs: Annotated[int | None, Option(min=1, help="Threads. Default: one a core.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint.")] = False,
    checkpoint_every: Annotated[float, Option(min=0, help="In seconds.")] = 10.0,
    worker_timeout: Annotated[float, Option(min=3, help="Seconds to wait for a worker.")] = 60.0,
) -> None:
    """Fit a model to your files, report on it, and export it."""
    with uncollected():
        from tfregress.cli.holdout import HoldOut
        from tfregress.cli.training import FitJob, train
        from tfregress.cli.training_files import TrainingFiles
        from tfregress.fitting.planner import Choices
        from tfregress.formula.formula import AUTO, Formula
        from tfregress.rows.schema import CLUSTER_ROLES
        from tfregress.rows.threads import using_cores

    settings: dict[str, Any] = {
        "degree": degree,
        "l1_ratio": l1_ratio,
        "fit_intercept": intercept,
        "standardize": standardize,
        "random_state": seed,
        "weight_kind": weight_kind.value,
    }
    if alpha is not None:
        settings["alpha"] = _alpha(alpha)
    if network:
        settings["network"] = True
    if balanced:
        settings["class_weight"] = "balanced"
    if cov_type is not None:
        settings["cov_type"] = cov_type.value
    ways = list(dict.fromkeys(cluster or ()))
    if len(ways) > len(CLUSTER_ROLES):
        raise SettingError(f"--cluster takes one column or two, and not {len(ways)}.")
    roles = _given(exposure=exposure, offset=offset) | dict(zip(CLUSTER_ROLES, ways, strict=False))
    counts = weight_kind is WeightKind.COUNTS
    if counts and weights is None:
        raise SettingError("--weight-kind counts needs --weights, the column of the counts.")
    if auto and formula not in (None, AUTO):
        raise SettingError("--auto chooses a formula, so it does not go with --formula.")
    if auto:
        formula = AUTO
    parsed = None if formula is None or formula == AUTO else Formula(formula)
    if parsed and family is None:
        family = parsed.family
    settings |= _given(family=family, positive=positive, threshold=threshold, formula=formula)
    if parsed and parsed.logged:
        if task == Task.CLASSIFICATION:
            raise SettingError("A log on the left of --formula is for regression.")
        task = Task.REGRESSION
    if amounts := _given(family=family, exposure=exposure):
        if task == Task.CLASSIFICATION:
            raise SettingError(f"--{next(iter(amounts))} is for regression, not classification.")
        task = Task.REGRESSION
    reading = replace(reading, missing=tuple(missing or ()))
    choices = Choices(
        target=target,
        formula=parsed,
        roles=roles,
        weights=weights,
        dropped=frozenset(drop or ()),
        categorical=frozenset(categorical or ()),
        kept=frozenset(keep or ()),
        is_auto=formula == AUTO,
        monotone=_directions(increasing or [], decreasing or []),
    )
    training = TrainingFiles.open(files, reading, choices, task, counts)
    schema = training.schema
    if schema.monotone:
        settings["monotonic_cst"] = schema.monotone
    clusters = schema.cluster_names if len(ways) > 1 else schema.cluster
    settings |= _given(exposure=schema.exposure, offset=schema.offset, cluster=clusters)
    job = FitJob(
        training,
        out or Path("saved_models") / Path(files[0].absolute().name.removesuffix(".gz")).stem,
        settings,
        _given(
            learning_rate=learning_rate, batch_size=batch_size, epochs=epochs, optimizer=optimizer
        ),
        HoldOut(training, holdout, holdout_by, holdout_random),
        compare,
        None if data_memory is None else _bytes(data_memory),
        device,
        resume,
        checkpoint_every,
        worker_timeout,
    )
    with using_cores(jobs):
        train(job, json)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _directions(increasing: list[str], decreasing: list[str]) -> dict[str, int]:
    for name in increasing:
        if name in decreasing:
            raise SettingError(f"Column {name!r} cannot be both increasing and decreasing.")
    return dict.fromkeys(increasing, 1) | dict.fromkeys(decreasing, -1)


def _alpha(text: str) -> float | str:
    if text.lower() == "cv":
        return "cv"
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise SettingError(f"--alpha must be 'cv' or a number of at least 0, not {text!r}.")


def _bytes(text: str) -> float:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kmgt]?)(i?)b?\s*", text.lower())
    if not match:
        raise SettingError(f"--data-memory must be a size such as 256MB or 2GB, not {text!r}.")
    number, prefix, binary = match.groups()
    base = 1024 if binary else 1000
    return float(number) * base ** ["", "k", "m", "g", "t"].index(prefix)
