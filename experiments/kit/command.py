"""`tfregress run`, and `python -m experiments.NAME`. Parsing the options needs no TensorFlow."""

import difflib
import importlib.util
import math
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tfregress.devices import Device
from tfregress.errors import DataError, SettingError
from tfregress.terminal import new_app, run_app

from .. import TITLES
from .options import Options


def run(
    names: Annotated[list[str] | None, Argument(metavar="[NAME]...", help="Default: all.")] = None,
    list_only: Annotated[bool, Option("--list", help="List the experiments.")] = False,
    data_dir: Annotated[
        Path | None, Option(envvar="TFREGRESS_DATA_DIR", help="Look here for the real data files.")
    ] = None,
    data: Annotated[Path | None, Option(help="The data file of one experiment.")] = None,
    download: Annotated[bool, Option("--download", help="Fetch and cache the real data.")] = False,
    out: Annotated[Path, Option(help="The parent of the experiments' folders.")] = Options.out,
    learning_rate: Annotated[float | None, Option(help="Instead of the recipe's rate.")] = None,
    epochs: Annotated[int | None, Option(min=1, help="Instead of the recipe's epochs.")] = None,
    seed: Annotated[int, Option(min=0, max=2**31 - 1, help="For shuffles and random starts.")] = 0,
    compare: Annotated[bool, Option("--compare", help="Train with Keras fit too.")] = False,
    eager: Annotated[bool, Option("--eager", help="Run step by step, for debugging.")] = False,
    device: Annotated[Device, Option(help="Where to train.")] = Device.AUTO,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Log the history.")] = False,
) -> None:
    """Train, plot and export the tutorial experiments."""
    if list_only:
        print("\n".join(f"{name:24}{title}" for name, title in TITLES.items()))
        return
    names = names or list(TITLES)
    options = Options(
        data_dir, data, download, out, learning_rate, epochs, seed, compare, eager, tensorboard
    )
    _check(names, options)
    device.select()
    from .runner import run_all

    run_all(names, options)


def main(file: str) -> None:
    """Run the experiment whose module is `file`."""
    app, name = new_app(), Path(file).stem
    app.command()(run)
    run_app(app, args=[name, *sys.argv[1:]], prog_name=f"python -m experiments.{name}")


def _check(names: list[str], options: Options) -> None:
    for name in names:
        if name not in TITLES:
            close = difflib.get_close_matches(name, TITLES, n=1)
            hint = f"Did you mean {close[0]}?" if close else "`tfregress run --list` names them."
            raise SettingError(f"There is no experiment called {name!r}. {hint}")
    if options.learning_rate is not None and not 0 < options.learning_rate < math.inf:
        raise SettingError("--learning-rate must be above 0.")
    if options.data and len(names) > 1:
        raise SettingError("--data is for one experiment. Name it, or use --data-dir.")
    if options.data and not options.data.exists():
        raise DataError(f"{options.data} does not exist.")
    if options.data_dir and not options.data_dir.is_dir():
        raise DataError(f"The data folder {options.data_dir} does not exist.")
    if options.tensorboard and not importlib.util.find_spec("tensorboard"):
        raise SettingError("--tensorboard needs TensorBoard: pip install tensorboard")
