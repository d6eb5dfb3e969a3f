"""What was measured, as raw numbers in results.json.

The file has a list of records for each suite. A record has a `job`, and whichever figures apply.
A race has our `seconds`, a `peer` and its `peer_seconds`, and there is one record for each peer.
A time that could not be measured is null. Memory is in bytes. A record's `note` is shown beside
it on the page, until its job is run again.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

Record: TypeAlias = dict[str, Any]
Results: TypeAlias = dict[str, list[Record]]

FILE = Path(__file__).with_name("results.json")


def versus(job: str, seconds: float | None, peer: str, peer_seconds: float | None) -> Record:
    return {"job": job, "seconds": seconds, "peer": peer, "peer_seconds": peer_seconds}


def speed_up(record: Record) -> float | None:
    """Return how many times as fast as the peer we were, if both sides were timed."""
    if record.get("seconds") is None or record.get("peer_seconds") is None:
        return None
    return record["peer_seconds"] / record["seconds"]


def races(records: Iterable[Record]) -> list[Record]:
    """Return the records that have a speed-up, won or lost."""
    return [record for record in records if speed_up(record) is not None]


def grouped(records: Iterable[Record], field: str) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record[field], []).append(record)
    return groups


def merged(old: list[Record], new: list[Record]) -> list[Record]:
    """Replace the records of the jobs that were run again, and add new jobs at the end."""
    jobs = grouped(old, "job") | grouped(new, "job")
    return [record for records in jobs.values() for record in records]


def read() -> Results:
    return json.loads(FILE.read_text(encoding="utf-8"))


def write(results: Results) -> None:
    """Write a line for each record, so that a diff shows which jobs were run."""
    suites = []
    for suite, records in results.items():
        lines = ",\n".join(f"    {json.dumps(record)}" for record in records)
        suites.append(f'  "{suite}": [\n{lines}\n  ]')
    FILE.write_text("{\n" + ",\n".join(suites) + "\n}\n", encoding="utf-8")
