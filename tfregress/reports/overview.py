"""What was fitted, in words that the terminal and the page share."""

import re
from typing import Any

import pandas as pd

from tfregress.diagnostics.scores import rarest
from tfregress.diagnostics.smooth_terms import smooths_of
from tfregress.errors import listing
from tfregress.families import Family
from tfregress.families.logged import Logged
from tfregress.reports import text
from tfregress.rows.schema import ROLES
from tfregress.runs.model import Model
from tfregress.runs.network import Network
from tfregress.tables import Kind

# A quoted name or level, whose spaces count, or else some spaces that do not.
_SPACE = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')|\s+""")
_STATISTICS = {
    "deviance": "deviance",
    "log_likelihood": "log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}


def title(model: Model) -> str:
    target = model.predictor.schema.target
    labels = model.predictor.schema.labels
    if len(labels) == 2:
        other, one = map(text.quoted, labels)
        return f"Logistic regression of {text.quoted(target)}: {one} against {other}"
    if labels:
        return f"Softmax regression of {text.quoted(target)}: {listing(labels, text.quoted)}"
    return f"Regression of {text.quoted(target)}"


def formula(model: Model) -> str:
    """Give it whole and on one line, however long, so that it can be pasted into `--formula`."""
    given = model.record.settings.get("formula", "")
    return _SPACE.sub(lambda found: found[1] or " ", given.strip())


def notes(model: Model, brief: bool = False) -> list[str]:
    """List what the fit had to say, and unless `brief` the inputs that are served by new names."""
    found = [text.note(notice, brief) for notice in model.record.notices]
    if model.estimates.note:
        found.append(model.estimates.note)
    inputs = () if brief else model.predictor.schema.input_names.items()
    renamed = [
        f"{text.quoted(name)} as {text.cut(served)}" for name, served in inputs if name != served
    ]
    if renamed:
        found.append(f"The SavedModel and :predict take {listing(renamed, str, 3)}.")
    return found


def checked_rows(model: Model) -> str:
    """Say which rows the model's checks summarise."""
    count = model.diagnostics.checks.rows
    held = model.record.holdout.get("rows")
    every = f"the {held:,} held-out rows" if held else f"the {model.record.rows:,} training rows"
    return every if count >= (held or model.record.rows) else f"{count:,} of {every}"


def facts(model: Model) -> dict[str, str]:
    record = model.record
    settings = record.settings
    schema = model.predictor.schema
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
        classes = f" ({share} are {text.quoted(schema.labels[rare])}{weighed})"
    method = "exact" if settings["solver"] == "auto" else "gradient descent"
    return {
        **_target(model),
        **_family(model),
        "Rows": f"{record.rows:,}{classes}",
        "Columns": f"{len(kinds):,} ({counts}){degree}{''.join(roles)}",
        **_monotone(model),
        "Penalty": _penalty(model),
        "Solver": f"{method}; {record.stop} in {record.seconds['train']:.2f} s",
        **_statistics(model),
        **_network(model),
    }


def _network(model: Model) -> dict[str, str]:
    """Say how much a network adds. One that was dropped has a notice instead."""
    network = model.record.network
    if not (network and network["share"]):
        return {}
    return {
        "Network": f"lowers the loss by {network['gain']:.1%} (standard error "
        f"{network['gain_error']:.1%}) out of fold, at a share of {network['share']:.0%}. "
        "The effects, shares and statistics here are those of the formula alone."
    }


def _target(model: Model) -> dict[str, str]:
    family = model.predictor.family
    if not isinstance(family, Logged):
        return {}
    factor = f", times {family.smearing:.5g} to correct for bias" if family.smearing != 1 else ""
    return {"Target": f"fitted as its log; predictions are the exponential{factor}"}


def _monotone(model: Model) -> dict[str, str]:
    """State the promise, with every column that it covers."""
    schema = model.predictor.schema
    promises = []
    for way, verb in ((1, "falls"), (-1, "rises")):
        names = [text.quoted(name) for name, own in schema.monotone.items() if own == way]
        if names:
            promises.append(f"never {verb} with {', '.join(names)}")
    if not promises:
        return {}
    subject = "the prediction"
    if schema.labels:
        positive = schema.labels[0 if schema.positive_is_first else 1]
        subject = f"the probability of {text.quoted(positive)}"
    return {"Monotone": f"{subject} {', and '.join(promises)}"}


def _fitted_family(model: Model) -> Family:
    family = model.predictor.family
    return family.base if isinstance(family, Logged) else family


def _family(model: Model) -> dict[str, str]:
    """Say what the user chose of the family or the decision, and what the fit made of it."""
    family = _fitted_family(model)
    schema = model.predictor.schema
    if schema.positive is not None:
        positive = text.quoted(schema.positive)
        return {"Decision": f"{positive} if its probability is above {schema.threshold:g}"}
    if "family" not in model.record.settings:
        return {}
    given = {name: value for name, value in family.parameters.items() if name != family.nuisance}
    parts = [
        f"{family.link} link",
        *(f"{name} {value:g}" for name, value in given.items()),
        *(f"{name} {value:.4g} (estimated)" for name, value in family.estimated.items()),
    ]
    return {"Family": f"{family.name}, {', '.join(parts)}"}


def _statistics(model: Model) -> dict[str, str]:
    statistics = model.estimates.statistics
    squares = _fitted_family(model).quadratic
    explained = {"adjusted_r2": "adjusted R²"} if squares else {"r2": "pseudo-R²"}
    shown = [
        f"{label} {text.number(statistics[name], 5)}"
        for name, label in (explained | _STATISTICS).items()
        if name in statistics
    ]
    return {"Fit": ", ".join(shown)} if shown else {}


def _penalty(model: Model) -> str:
    alpha, settings = model.record.alpha, model.record.settings
    penalties = []
    if smooths_of(model.predictor.basis):
        penalties.append("by REML for each smooth term")
    if alpha:
        ratio = settings["l1_ratio"]
        kind = {0: "ridge", 1: "lasso"}.get(ratio, f"elastic net, l1_ratio {ratio:g}")
        origins = {"cv": " (cross-validated)", None: " (1/n, the default)"}
        penalties.append(f"{kind}, alpha {alpha:.4g}{origins.get(settings['alpha'], '')}")
    return "; otherwise ".join(penalties) if penalties else "none"


# Any Keras model.


def network_title(network: Network) -> str:
    return f"Keras {network.layout['type']} with {network.layout['weights']:,} weights"


def network_facts(network: Network) -> dict[str, str]:
    record, layout = network.record, network.layout
    settings = record["settings"]
    scores = (
        f"{name} {value:.6g}" for name, value in record["metrics"].items() if value is not None
    )
    steps = network.history.get("step", pd.Series())
    length = f"{settings['epochs']:,} epochs"
    if len(steps):
        length += f", {int(steps.max()):,} steps"
    facts = {
        "Inputs": listing(layout["inputs"], _tensor),
        "Columns": listing(network.table.schema.names, str) if network.table else None,
        "Outputs": listing(layout["outputs"], _tensor),
        "Loss": settings.get("loss"),
        "Optimizer": _optimizer(settings),
        "Training": f"{length}; {record['stop']} in {record['seconds']['train']:.2f} s",
        "Scores": ", ".join(scores),
    }
    return {name: fact for name, fact in facts.items() if fact}


def _optimizer(settings: dict[str, Any]) -> str:
    rate = settings.get("learning_rate")
    parts = [
        settings.get("optimizer"),
        None if rate is None else f"learning rate {rate:.3g}",
        settings.get("schedule", {}).get("class_name"),
    ]
    return ", ".join(filter(None, parts))


def _tensor(part: dict[str, Any]) -> str:
    sizes = ", ".join("any" if size is None else str(size) for size in part["shape"][1:])
    return f"{part['name']} ({part['dtype']}{f' [{sizes}]' if sizes else ''})"
