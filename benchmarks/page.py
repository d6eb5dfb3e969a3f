"""The tables and means of docs/benchmarks.md.

A line `<!-- suite ... -->` of the page names some suites. What follows it, up to the next blank
line, is drawn from their results. The rest of the page is written by hand.
"""

import re
import statistics
import textwrap
from collections.abc import Callable
from typing import Any

from .results import Record, Results, grouped, races, speed_up

_BLOCK = re.compile(r"^<!-- ([a-z_ ]+) -->\n(?:.+\n)*", re.MULTILINE)
_NOT_MEASURED = "not measured"
_AGAINST = "Speed-up, and the peer"
#: The suites whose jobs are alike enough to have a mean.
_AVERAGED = {"networks", "estimators", "real", "sweep"}


def filled(page: str, results: Results) -> str:
    """Return the page with each of its blocks drawn afresh."""

    def redrawn(found: re.Match[str]) -> str:
        suites = {suite: results[suite] for suite in found[1].split()}
        return f"<!-- {found[1]} -->\n{block(suites)}\n"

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


def _overall(records: list[Record], field: str = "error_ratio") -> str:
    return f"{statistics.geometric_mean(record[field] for record in records):.3f}"


def _auto(suites: Results) -> str:
    """List the held-back tables in a sentence, and give each familiar table a row."""
    groups = grouped(suites["auto"], "group")
    parts = []
    if "held back" in groups:
        held = groups["held back"]
        each = ", ".join(f"{record['table']} {record['error_ratio']:.2f}" for record in held)
        seconds = duration(sum(record["seconds"] for record in held))
        mean = f"On the held-back tables the geometric mean is {_overall(held)}"
        parts.append(_paragraph(f"{mean}, and the fits take {seconds} in all: {each}."))
    if "familiar" in groups:
        raced = grouped(groups["against EBM"], "table")
        rows = [_auto_row(own["job"], [own], raced[own["table"]]) for own in groups["familiar"]]
        total = "*all: summed times, geometric means of errors*"
        parts.append(_table([*rows, _auto_row(total, groups["familiar"], groups["against EBM"])]))
    return "\n".join(parts)


def _auto_row(name: str, scored: list[Record], raced: list[Record]) -> dict[str, str]:
    ours = sum(record["seconds"] for record in raced)
    theirs = sum(record["peer_seconds"] for record in raced)
    return {
        "Familiar table": name,
        "tfregress": duration(sum(record["seconds"] for record in scored)),
        "Error": _overall(scored),
        "First split: error": _overall(raced),
        "EBM's error": _overall(raced, "peer_error_ratio"),
        "Speed-up": _marked(theirs / ours),
    }


_LAYOUTS: dict[str, Callable[[Results], str]] = {
    "accuracy": _accuracy,
    "training_loop": _by_peer,
    "networks": _by_peer,
    "gpu": _gpu,
    "conditioning": _grid,
    "generators": _grid,
    "cliffs": _grid,
    "small": _grid,
    "auto": _auto,
}
