"""`formula="auto", network=True` on real tables, on the splits that CatBoost was scored on.

CatBoost's errors and times are those that suite `auto_peers` left in results.json.
"""

import pandas as pd

import tfregress.training.ensemble  # noqa: F401  No side's import is timed.
from tfregress import LinearClassifier, LinearRegressor

from .auto import on_group
from .harness import each
from .results import Record
from .scoring import LEVEL, coverage, hits, is_class, rounded, score, with_categories
from .tables import TABLES, Table


def on_table(table: Table, peers: Record) -> Record:
    """Give our error over CatBoost's, and over that of the formula alone, for each split."""
    X, y = table.read()
    typed = with_categories(X)
    kind = LinearClassifier if is_class(y) else LinearRegressor
    over_peer, over_formula, seconds, shares, covered = [], [], [], [], []
    for seed, peer_error in enumerate(peers["errors"]["CatBoost"]):
        model = kind(formula="auto", network=True, n_jobs=1, device="cpu")
        ours = score(model, typed, y, seed)
        alone = score(kind(formula="auto", n_jobs=1), typed, y, seed)
        over_peer.append(ours.error / peer_error)
        over_formula.append(ours.error / alone.error)
        seconds.append(ours.cpu_seconds)
        shares.append(model.network_share_)
        if not is_class(y):
            rows = typed.loc[ours.held_out]
            bounds = model.predict_interval(rows, LEVEL)
            covered.append(hits(y.loc[ours.held_out], model.predict(rows), bounds))
    record = {
        "cpu_seconds": round(sum(seconds) / len(seconds), 3),
        "peer_cpu_seconds": {"CatBoost": peers["cpu_seconds"]["CatBoost"]},
        "ratios": {"CatBoost": rounded(over_peer), "the formula alone": rounded(over_formula)},
        "shares": rounded(shares),
    }
    if covered:
        record["coverage"] = round(pd.concat(covered)["covered"].mean(), 4)
        record |= coverage(covered, X)
    return record


JOBS = each(on_group, {group: (on_table, tables) for group, tables in TABLES.items()})
