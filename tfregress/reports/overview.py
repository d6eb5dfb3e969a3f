"""What was fitted, in words that the terminal and the page share."""

import re

from tfregress.diagnostics.scores import rarest
from tfregress.errors import listing
from tfregress.families import Family
from tfregress.families.logged import Logged
from tfregress.reports import text
from tfregress.rows.schema import ROLES
from tfregress.runs.model import Model
from tfregress.tables import Kind

# A quoted name or level, whose spaces count, or else some spaces that do not.
_SPACE = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')|\s+""")
_STATISTICS = {
    "deviance": "deviance",
    "log_likelihood": "log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}


def title(run: Model) -> str:
    target, labels = run.predictor.schema.target, run.predictor.schema.labels
    if len(labels) == 2:
        other, one = map(text.quoted, labels)
        return f"Logistic regression of {text.quoted(target)}: {one} against {other}"
    if labels:
        return f"Softmax regression of {text.quoted(target)}: {listing(labels, text.quoted)}"
    return f"Regression of {text.quoted(target)}"


def formula(run: Model) -> str:
    """Give it whole and on one line, however long, so that it can be pasted into `--formula`."""
    given = run.record.settings.get("formula", "")
    return _SPACE.sub(lambda found: found[1] or " ", given.strip())


def notes(run: Model, brief: bool = False) -> list[str]:
    """List what the fit had to say, and unless `brief` the inputs that are served by new names."""
    found = [text.note(notice, brief) for notice in run.record.notices]
    if run.estimates.note:
        found.append(run.estimates.note)
    inputs = () if brief else run.predictor.schema.input_names.items()
    if renamed := [
        f"{text.quoted(name)} as {text.cut(served)}" for name, served in inputs if name != served
    ]:
        found.append(f"The served model takes {listing(renamed, str, 3)}.")
    return found


def checked_rows(run: Model) -> str:
    """Say which rows the run's checks summarise."""
    count, held = run.diagnostics.checks.rows, run.record.holdout.get("rows")
    every = f"the {held:,} held-out rows" if held else f"the {run.record.rows:,} training rows"
    return every if count >= (held or run.record.rows) else f"{count:,} of {every}"


def facts(run: Model) -> dict[str, str]:
    record, schema = run.record, run.predictor.schema
    settings, labels = record.settings, schema.labels
    kinds = [column.kind for column in schema.columns]
    counts = ", ".join(f"{kinds.count(kind):,} {kind}" for kind in Kind if kind in kinds)
    degree = f", degree {settings['degree']}" if settings["degree"] > 1 else ""
    named = {role.replace("_", " "): getattr(schema, role) for role in ROLES}
    roles = [f"; {role} {text.quoted(name)}" for role, name in named.items() if name is not None]
    classes = ""
    if shares := record.class_shares:
        rare = rarest(shares)
        share = f"{shares[rare]:.1%}" if shares[rare] >= 0.001 else f"{100 * shares[rare]:.2g}%"
        share += " by weight" if record.data.get("weights") else ""
        weighed = "; the fit weighs the classes equally" if "class_weight" in settings else ""
        classes = f" ({share} are {text.quoted(labels[rare])}{weighed})"
    method = "exact" if settings["solver"] == "auto" else "gradient descent"
    return {
        **_target(run),
        **_family(run),
        "Rows": f"{record.rows:,}{classes}",
        "Columns": f"{len(kinds):,} ({counts}){degree}{''.join(roles)}",
        "Penalty": _penalty(run),
        "Solver": f"{method}; {record.stop} in {record.seconds['train']:.2f} s",
        **_statistics(run),
    }


def _target(run: Model) -> dict[str, str]:
    if not isinstance(family := run.predictor.family, Logged):
        return {}
    factor = f", times {family.smearing:.5g} to correct for bias" * (family.smearing != 1)
    return {"Target": f"fitted as its log; predictions are the exponential{factor}"}


def _fitted_family(run: Model) -> Family:
    family = run.predictor.family
    return family.base if isinstance(family, Logged) else family


def _family(run: Model) -> dict[str, str]:
    """Say what the user chose of the family or the decision, and what the fit made of it."""
    family, schema = _fitted_family(run), run.predictor.schema
    if schema.positive is not None:
        positive = text.quoted(schema.positive)
        return {"Decision": f"{positive} if its probability is above {schema.threshold:g}"}
    if "family" not in run.record.settings:
        return {}
    given = {name: value for name, value in family.parameters.items() if name != family.nuisance}
    parts = [
        f"{family.link} link",
        *(f"{name} {value:g}" for name, value in given.items()),
        *(f"{name} {value:.4g} (estimated)" for name, value in family.estimated.items()),
    ]
    return {"Family": f"{family.name}, {', '.join(parts)}"}


def _statistics(run: Model) -> dict[str, str]:
    statistics, squares = run.estimates.statistics, _fitted_family(run).quadratic
    explained = {"adjusted_r2": "adjusted R²"} if squares else {"r2": "pseudo-R²"}
    shown = [
        f"{label} {text.number(statistics[name], 5)}"
        for name, label in (explained | _STATISTICS).items()
        if name in statistics
    ]
    return {"Fit": ", ".join(shown)} if shown else {}


def _penalty(run: Model) -> str:
    alpha, settings = run.record.alpha, run.record.settings
    smoothing, has_smooths = "by REML for each smooth term", run.predictor.basis.has_smooths
    if not alpha:
        return smoothing if has_smooths else "none"
    ratio = settings["l1_ratio"]
    kind = {0: "ridge", 1: "lasso"}.get(ratio, f"elastic net, l1_ratio {ratio:g}")
    origin = {"cv": " (cross-validated)", None: " (1/n, the default)"}.get(settings["alpha"], "")
    return f"{smoothing}; otherwise " * has_smooths + f"{kind}, alpha {alpha:.4g}{origin}"
