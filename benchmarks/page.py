"""The tables and means of docs/benchmarks.md.

A line `<!-- suite ... -->` of the page names some suites. What follows it, up to the next blank
line, is drawn from their results. `<!-- auto/PART -->` names one part of suite `auto`. The rest of
the page is written by hand.
"""

import re
import statistics
import textwrap
from collections.abc import Callable
from typing import Any

from .results import Record, Results, grouped, races, speed_up

_BLOCK = re.compile(r"^<!-- ([a-z_ /]+) -->\n(?:.+\n)*", re.MULTILINE)
_NOT_MEASURED = "not measured"
_AGAINST = "Speed-up, and the peer"
#: The suites whose jobs are alike enough to have a mean.
_AVERAGED = {"networks", "estimators", "real", "sweep"}


def filled(page: str, results: Results) -> str:
    """Return the page with each of its blocks drawn afresh."""

    def redrawn(found: re.Match[str]) -> str:
        names, _, part = found[1].partition("/")
        suites = {suite: results[suite] for suite in names.split()}
        drawn = _auto_part(suites["auto"], part) if part else block(suites)
        return f"<!-- {found[1]} -->\n{drawn}\n"

    return _BLOCK.sub(redrawn, page)


def block(suites: Results) -> str:
    """Draw some suites together, in the layout of the first."""
    layout = _LAYOUTS.get(next(iter(suites)), _by_job)
    return layout(suites)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return _NOT_MEASURED
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 9.995 else f"{ratio:.0f}x"


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


#: The figures that the page shows beside a time. The others are only in results.json.
_DETAILS: dict[str, Callable[[Any], str]] = {
    "requests_per_second": "{:,.0f} requests a second".format,
    "failures": "{} failed".format,
    "p99_seconds": lambda seconds: f"p99 {duration(seconds)}",
    "first_bytes": lambda size: f"{_megabytes(size)} at first",
    "last_bytes": lambda size: f"{_megabytes(size)} at the end",
    "peak_bytes": _megabytes,
    "peer_peak_bytes": lambda size: f"peer {_megabytes(size)}",
    "rms_error": "RMS error {:.4f}".format,
    "peer_rms_error": "peer {:.4f}".format,
    "held_out_loss": "held-out loss {:.4f}".format,
    "peer_held_out_loss": "peer {:.4f}".format,
    "time_growth": "{:.1f} times the time".format,
    "memory_growth": "{:.2f} times the memory".format,
    "largest_gaps": lambda gaps: ", ".join(f"{gap:.0e}" for gap in gaps),
    "absent_peers": lambda names: f"without {' or '.join(names)}",
}


def _marked(ratio: float | None) -> str:
    """Write a speed-up, in bold if the peer is faster."""
    if ratio is None:
        return _NOT_MEASURED
    return f"**{times(ratio)}**" if ratio < 1 else times(ratio)


def _mean(records: list[Record]) -> str:
    return _marked(statistics.geometric_mean(map(speed_up, records)))


def _table(rows: list[dict[str, str]]) -> str:
    """Write rows of cells by heading. A column that is empty throughout is left out."""
    headings = dict.fromkeys(heading for row in rows for heading in row)
    used = [heading for heading in headings if any(row.get(heading) for row in rows)]
    lines = [" | ".join(row.get(heading, "") for heading in used) for row in rows]
    rule = "|" + "---|" * len(used)
    return "\n".join([f"| {' | '.join(used)} |", rule, *(f"| {line} |" for line in lines)])


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 120, break_on_hyphens=False)


def _by_job(suites: Results) -> str:
    """Give each job a row, with all its peers."""
    rows = []
    for suite, records in suites.items():
        rows += [_job_row(job, own) for job, own in grouped(records, "job").items()]
        if suite in _AVERAGED:
            raced = races(records)
            lost = sum(speed_up(record) < 1 for record in raced)
            mean = f"{_mean(raced)}; the peer is faster in {lost} of {len(raced)}"
            rows.append({"Job": f"*the geometric mean of `{suite}`*", _AGAINST: mean})
    return _table(rows)


def _job_row(job: str, records: list[Record]) -> dict[str, str]:
    peers, details = [], []
    for record in records:
        if speed_up(record) is not None:
            peers.append(f"{_marked(speed_up(record))} {record['peer']}")
        elif "peer" in record and record["seconds"] is not None:
            peers.append(f"{record['peer']}: {_NOT_MEASURED}")
        details += [show(record[field]) for field, show in _DETAILS.items() if field in record]
    return {
        "Job": job,
        "tfregress": duration(records[0]["seconds"]) if "seconds" in records[0] else "",
        _AGAINST: "; ".join(peers),
        "Also": ", ".join(dict.fromkeys(details)),
        "Note": records[0].get("note", ""),
    }


def _by_peer(suites: Results) -> str:
    """Give each job a row, and each peer a column of speed-ups."""
    rows = []
    for suite, records in suites.items():
        for job, own in grouped(records, "job").items():
            cells = {record["peer"]: _marked(speed_up(record)) for record in own}
            rows.append({"Job": job, "tfregress": duration(own[0]["seconds"])} | cells)
        if suite in _AVERAGED:
            means = {peer: _mean(own) for peer, own in grouped(races(records), "peer").items()}
            rows.append({"Job": f"*the geometric mean of `{suite}`*"} | means)
    return _table(rows)


def _grid(suites: Results) -> str:
    """Lay out jobs that are named `row, column`. A cell has our time and any speed-up."""
    (records,) = suites.values()
    rows: dict[str, dict[str, str]] = {}
    for record in records:
        row, _, column = record["job"].rpartition(", ")
        cell = duration(record["seconds"])
        if speed_up(record) is not None:
            cell += f", {_marked(speed_up(record))}"
        rows.setdefault(row, {"Job": row})[column] = cell
    return _table(list(rows.values()))


def _gpu(suites: Results) -> str:
    if races(suites["gpu"]):
        return _by_job(suites)
    return "**No GPU was measured.**"


def _accuracy(suites: Results) -> str:
    """Give each set a column. A polynomial's second form, raw powers, is in brackets."""
    sides = {
        "digits": "tfregress",
        "std_err_digits": "its standard errors",
        "scikit_learn_digits": "scikit-learn",
        "statsmodels_digits": "statsmodels, QR",
    }
    rows = []
    for field, side in sides.items():
        row = {"Digits": side}
        for name, (first, *others) in grouped(suites["accuracy"], "job").items():
            row[name] = f"{first[field]:.1f}" + "".join(f" ({raw[field]:.1f})" for raw in others)
        rows.append(row)
    return _table(rows)


def _auto_peers(suites: Results) -> str:
    """Say how the other peers do against the strongest, on the splits that they share."""
    tables = [record["errors"] for record in suites["auto_peers"] if "errors" in record]
    means = []
    for peer in ("LightGBM", "scikit-learn"):
        ratios = [own[peer][0] / own["CatBoost"][0] for own in tables]
        means.append(f"{peer} has {statistics.geometric_mean(ratios):.3f}")
    start = f"On the first split of these {len(tables)} tables"
    return _paragraph(f"{start}, {' and '.join(means)} times CatBoost's error.")


def _short(record: Record) -> str:
    return f"`{record['job'].rpartition('/')[2]}`"


def _group_name(group: str, records: list[Record]) -> str:
    """Name a group by the members that were scored, and name those whose fit failed."""
    failed = [_short(record) for record in records if "failure" in record]
    name = f"{len(records) - len(failed)} {group}"
    return f"{name}; **failed on {', '.join(failed)}**" if failed else name


def _ratio(ratio: float, digits: int = 2) -> str:
    """Write our error over a peer's, in bold if the peer's is smaller."""
    return f"**{ratio:.{digits}f}**" if ratio > 1 else f"{ratio:.{digits}f}"


def _against_each(records: list[Record]) -> dict[str, str]:
    """Give each peer a cell: the geometric mean of the ratios, and the worst."""
    cells = {}
    for peer in dict.fromkeys(peer for record in records for peer in record["ratios"]):
        ratios = [ratio for record in records for ratio in record["ratios"][peer]]
        worst = max(records, key=lambda record: max(record["ratios"][peer]))
        mean = _ratio(statistics.geometric_mean(ratios), 3)
        cells[f"Over {peer}"] = f"{mean} ({max(ratios):.2f}, {_short(worst)})"
    return cells


def _losses(records: list[Record], peer: str, margin: float) -> str:
    means = {_short(own): statistics.geometric_mean(own["ratios"][peer]) for own in records}
    lost = sorted((name for name in means if means[name] > margin), key=means.get, reverse=True)
    return ", ".join(f"{name} {means[name]:.2f}" for name in lost) or "none"


def _auto_errors(records: list[Record]) -> dict[str, str]:
    splits = min(len(record["ratios"]["the plain fit"]) for record in records)
    return {"Splits": str(splits)} | _against_each(records)


def _auto_losses(records: list[Record]) -> dict[str, str]:
    seconds = {"ours": sum(record["cpu_seconds"] for record in records)}
    for peer in records[0]["peer_cpu_seconds"]:
        seconds[peer] = sum(record["peer_cpu_seconds"][peer] for record in records)
    return {
        "Where our error is over 1.05 times CatBoost's": _losses(records, "CatBoost", 1.05),
        "CPU time to fit each once": ", ".join(f"{k} {duration(v)}" for k, v in seconds.items()),
    }


def _auto_coverage(records: list[Record]) -> dict[str, str]:
    cells = {}
    for field, heading in [("fifths", "Fifths of the predictions"), ("levels", "Common levels")]:
        shares = [share for record in records for share in record.get(field, [])]
        if shares:
            low = sum(share < 0.85 for share in shares)
            high = sum(share > 0.95 for share in shares)
            counts = f"{len(shares) - low - high} of {len(shares)}; {low} below, {high} above"
            cells[f"{heading} at 85% to 95%"] = f"{counts}; {min(shares):.0%} to {max(shares):.0%}"
    return cells


def _auto_forecasts(records: list[Record]) -> dict[str, str]:
    cells = _against_each(records)
    for field, heading in [("coverage", "Coverage"), ("peer_coverage", "AutoETS's")]:
        shares = [record[field] for record in records]
        cells[heading] = f"{statistics.mean(shares):.0%} ({min(shares):.0%})"
    return cells | {"Over 1.1 times AutoETS": _losses(records, "AutoETS", 1.1)}


def _auto_speed(records: list[Record]) -> str:
    rows = [
        {
            "Job": record["job"].removeprefix("speed: "),
            "tfregress": duration(record["seconds"]),
            "Speed-up": _marked(speed_up(record)),
            "Error": f"{record['error']:.3f}",
            "LightGBM's error": f"{record['peer_error']:.3f}",
            "Table": _megabytes(record["table_bytes"]),
            "Peak": _megabytes(record["peak_bytes"]),
            "LightGBM's peak": _megabytes(record["peer_peak_bytes"]),
            "Note": record.get("note", ""),
        }
        for record in records
    ]
    return _table([*rows, {"Job": "*the geometric mean*", "Speed-up": _mean(records)}])


#: The parts of suite `auto` that give each group a row: how its groups' names end, and its cells.
_AUTO_ROWS: dict[str, tuple[str, Callable[[list[Record]], dict[str, str]]]] = {
    "errors": ("tables", _auto_errors),
    "losses": ("tables", _auto_losses),
    "coverage": ("tables", _auto_coverage),
    "forecasts": ("series", _auto_forecasts),
}


def _auto_part(records: list[Record], part: str) -> str:
    groups = grouped(records, "group")
    if part == "speed":
        return _auto_speed(groups["speed"]) if "speed" in groups else _NOT_MEASURED
    ending, cells = _AUTO_ROWS[part]
    rows = []
    for group, own in groups.items():
        if group.endswith(ending):
            scored = [record for record in own if "failure" not in record]
            rows.append({"Group": _group_name(group, own)} | (cells(scored) if scored else {}))
    return _table(rows) if rows else _NOT_MEASURED


def _auto(suites: Results) -> str:
    parts = [_auto_part(suites["auto"], part) for part in [*_AUTO_ROWS, "speed"]]
    return "\n\n".join(part for part in parts if part != _NOT_MEASURED)


def _network(suites: Results) -> str:
    rows = []
    for group, own in grouped(suites["network"], "group").items():
        scored = [record for record in own if "failure" not in record]
        rows.append({"Group": _group_name(group, own)} | (_network_cells(scored) if scored else {}))
    return _table(rows)


def _network_cells(records: list[Record]) -> dict[str, str]:
    shares = [share for record in records for share in record["shares"]]
    ours = sum(record["cpu_seconds"] for record in records)
    theirs = sum(record["peer_cpu_seconds"]["CatBoost"] for record in records)
    cells = _against_each(records) | {
        "Fits that keep the network": f"{sum(share > 0 for share in shares)} of {len(shares)}",
        "CPU time, and CatBoost's": f"{duration(ours)}, {duration(theirs)}",
    }
    covered = [record["coverage"] for record in records if "coverage" in record]
    if covered:
        ends = f"{min(covered):.0%} to {max(covered):.0%}"
        cells["Coverage of 90% intervals"] = f"{statistics.mean(covered):.0%} ({ends})"
    return cells


_LAYOUTS: dict[str, Callable[[Results], str]] = {
    "accuracy": _accuracy,
    "training_loop": _by_peer,
    "networks": _by_peer,
    "gpu": _gpu,
    "conditioning": _grid,
    "generators": _grid,
    "cliffs": _grid,
    "small": _grid,
    "auto_peers": _auto_peers,
    "auto": _auto,
    "network": _network,
}
