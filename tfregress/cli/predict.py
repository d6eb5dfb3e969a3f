"""`tfregress predict`."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tfregress.cli.options import ModelArgument, reads_files
from tfregress.errors import SettingError
from tfregress.process.drafts import write_whole
from tfregress.reports.terminal import warn

if TYPE_CHECKING:
    from tfregress.tables import ReadOptions


@reads_files
def predict(
    model: ModelArgument,
    file: Annotated[Path, Argument(help="The rows to predict.")],
    reading: "ReadOptions",
    out: Annotated[Path | None, Option(help="A CSV file. Default: standard output.")] = None,
    interval: Annotated[
        float | None, Option(help="Add the bounds of a prediction interval, such as 0.9.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each term's part in the linear predictor.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Copy a column of the file, such as an ID. May be repeated."),
    ] = None,
) -> None:
    """Write one row of CSV for each row of a file."""
    from tfregress.cli.network_rows import network_csv, open_model
    from tfregress.runs.network import Network
    from tfregress.tables import open_table

    opened = open_model(model)
    if not isinstance(opened, Network):
        pieces = _linear_csv(opened, file, reading, interval, explain, keep or [])
    elif interval is not None:
        raise SettingError("--interval does not apply: a network has no prediction intervals.")
    elif explain:
        raise SettingError("--explain does not apply: a network is not a sum of terms.")
    else:
        pieces = network_csv(opened, open_table([file], reading), keep or [])
    if out is None:
        sys.stdout.buffer.writelines(pieces)
    else:
        _check_destination(out, file)
        _write(out, pieces)


def _linear_csv(
    run: "Model",
    file: Path,
    reading: "ReadOptions",
    interval: float | None,
    explain: bool,
    keep: list[str],
) -> Iterator[bytes]:
    import numpy as np
    import pandas as pd

    from tfregress.cli.kept import Kept
    from tfregress.cli.new_rows import rows_for, table_for
    from tfregress.inference.intervals import check_intervals, prediction_interval
    from tfregress.prediction.explanation import Explanation
    from tfregress.prediction.predictor import filled_notice, probabilities
    from tfregress.prediction.ranges import Outside
    from tfregress.rows import sizes
    from tfregress.rows.block import Block
    from tfregress.rows.source import Source
    from tfregress.runs.spreadsheet import header, to_csv
    from tfregress.terms.basis import primed

    predictor, names = run.predictor, [f"probability_{c}" for c in run.predictor.schema.labels]
    if interval is not None:
        check_intervals(run.estimates, predictor.family, interval)
        names = ["lower", "upper"]
    explanation = Explanation(predictor) if explain else None
    if explanation:
        labels = explanation.columns.to_frame().astype(str).agg(": ".join, axis=1)
        names = primed(["prediction", *names, *labels])[1:]
    table = table_for(run, file, reading)
    kept, rows = Kept(table, keep, ["prediction", *names]), rows_for(run, table)

    def answers(copied: pd.DataFrame, block: Block) -> bytes:
        eta = predictor.block_eta(block)
        beside = probabilities(eta) if predictor.schema.labels else None
        if interval is not None:
            beside = prediction_interval(run.estimates, predictor, block, interval)
        if explanation:
            effects = explanation.effects(block)
            beside = effects if beside is None else np.hstack([beside, effects])
        frame = pd.DataFrame(beside, columns=names)
        frame.insert(0, "prediction", predictor.decide(eta))
        for at, name in enumerate(kept.names):
            frame.insert(at, name, copied[name].array.take(block.target))
        return to_csv(frame, with_header=False)

    def pieces() -> Iterator[bytes]:
        missing: Counter[str] = Counter()
        outside: dict[str, Outside] = {}
        numbers = [name for name in predictor.schema.number_names if name not in predictor.unused]
        top = header([*kept.names, "prediction", *names])
        for chunk, _ in rows:
            if isinstance(features := chunk.features, pd.DataFrame):
                missing.update(features.isna().sum()[numbers].to_dict())
            with chunk.blamed():
                block = predictor.encode_any_numbers(features)
            for name, found in predictor.outside(block).items():
                earlier = outside.get(name, Outside(0, found.first))
                outside[name] = Outside(earlier.cells + found.cells, earlier.first)
            # A block's target is free here, and tells each row's place among the copied cells.
            block = replace(block, target=np.arange(len(block)))
            write = partial(answers, kept.take(len(block)))
            step = sizes.for_answers(len(names) + 1)
            for start in range(0, len(block), step):
                part = Source.of_block(block.take(slice(start, start + step)))
                yield top
                yield from part.cut_for(predictor.basis.made + len(names)).each(write)
                top = b""
        if missing.total():
            warn(filled_notice(missing).text)
        if outside:
            warn(predictor.outside_notice(outside))

    return pieces()


def _check_destination(out: Path, file: Path) -> None:
    from tfregress.tables.table import BINARY_FORMATS

    if out.exists() and out.samefile(file):
        raise SettingError(f"--out {out} is the input file. Choose another name.")
    if out.suffix.lower() in (*BINARY_FORMATS, ".gz", ".json", ".tsv"):
        raise SettingError(f"Predictions are written as CSV, so --out cannot end in {out.suffix}.")
    if (out.parent / "saved_model.pb").exists():
        raise SettingError(f"{out.parent} is an exported model, which never changes.")


def _write(out: Path, pieces: Iterable[bytes]) -> None:
    """Replace a file only once every row has been predicted. A pipe or a device is written to."""
    try:
        if out.exists() and not out.is_file():
            with out.open("wb") as stream:
                stream.writelines(pieces)
        else:
            write_whole(out, lambda file: file.writelines(pieces), durable=False)
    except OSError as error:
        raise SettingError(f"Cannot write {out}: {error.strerror}.") from error
