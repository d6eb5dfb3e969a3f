"""`tfregress run`, and a lesson run as a script. Parsing the options needs no TensorFlow."""

import difflib
import importlib
import importlib.util
import math
import sys
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from typer import Argument, Context, Option

from tfregress.errors import DataError, SettingError
from tfregress.experiments import TITLES
from tfregress.lessons.recipe import Lesson
from tfregress.process.devices import DeviceOption
from tfregress.reports.terminal import new_app, run_app

Several = list[str] | None


def run(
    context: Context,
    names: Annotated[
        Several, Argument(metavar="[NAME]...", help="Or a .py file. Default: all.")
    ] = None,
    list_only: Annotated[bool, Option("--list", help="List the lessons in their order.")] = False,
    data_dir: Annotated[
        Path | None, Option(envvar="TFREGRESS_DATA_DIR", help="Look here for the real data files.")
    ] = None,
    data: Annotated[Path | None, Option(help="The data file of one lesson.")] = None,
    download: Annotated[bool, Option("--download", help="Fetch and cache the real data.")] = False,
    out: Annotated[Path, Option(help="The parent of the lessons' folders.")] = Path("saved_models"),
    learning_rate: Annotated[Several, Option(help="Another rate, or several: 0.01,0.1")] = None,
    optimizer: Annotated[Several, Option(help="Instead of sgd, or several: sgd,adam")] = None,
    epochs: Annotated[int | None, Option(min=1, help="Instead of the recipe's epochs.")] = None,
    seed: Annotated[int, Option(min=0, max=2**31 - 1, help="For shuffles and random starts.")] = 0,
    compare: Annotated[bool, Option("--compare", help="Train with Keras fit too.")] = False,
    eager: Annotated[bool, Option("--eager", help="Run step by step, for debugging.")] = False,
    device: Annotated[DeviceOption, Option(help="Where to train.")] = DeviceOption.AUTO,
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Log the history and graph.")
    ] = False,
) -> None:
    """Train, plot and export the lessons."""
    if list_only:
        for number, (name, title) in enumerate(TITLES.items(), 1):
            print(f"{number:2}  {name:23}{title}")
        return
    chosen: list[str | Lesson] = [context.obj] if context.obj else [*(names or TITLES)]
    for name in chosen:
        _check_name(name)
    _check_data(data, data_dir, len(chosen))
    if tensorboard and not importlib.util.find_spec("tensorboard"):
        raise SettingError("--tensorboard needs TensorBoard: pip install tensorboard")
    rates = [_rate(text) for text in _split(learning_rate)]
    optimizers = _split(optimizer)
    changes: dict[str, Any] = {
        "data_dir": data_dir,
        "data": data,
        "download": download,
        "seed": seed,
        "mode": "eager" if eager else "auto",
        "device": device.value,
    }
    if epochs:
        changes["epochs"] = epochs
    device.select()
    from tfregress.lessons.runner import Runner

    Runner(changes, rates, optimizers, out, compare, tensorboard).run_all(map(_find, chosen))


def main(lesson: Lesson, arguments: list[str]) -> None:
    app = new_app()
    app.command()(run)
    run_app(app, args=arguments, obj=lesson, prog_name=lesson.name)


def _find(name: str | Lesson) -> Lesson:
    if isinstance(name, Lesson):
        return name
    if name in TITLES:
        return importlib.import_module(f"tfregress.experiments.{name}").run
    found = getattr(_import_file(name), "run", None)
    if not isinstance(found, Lesson):
        raise SettingError(f"{name} has no function called run that is marked with @lesson.")
    return found


def _import_file(path: str) -> ModuleType:
    """Keep the file among the modules, where AutoGraph looks for a function's source."""
    spec = importlib.util.spec_from_file_location(f"lesson_{Path(path).stem}", path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module


def _check_name(name: str | Lesson) -> None:
    if isinstance(name, Lesson) or name in TITLES:
        return
    if not name.endswith(".py"):
        close = difflib.get_close_matches(name, TITLES, n=1)
        hint = f"Did you mean {close[0]}?" if close else "`tfregress run --list` names them."
        raise SettingError(f"There is no lesson called {name!r}. {hint}")
    if not Path(name).is_file():
        raise SettingError(f"{name} does not exist.")


def _check_data(data: Path | None, data_dir: Path | None, lessons: int) -> None:
    if data and lessons > 1:
        raise SettingError("--data is for one lesson. Name it, or use --data-dir.")
    if data and not data.exists():
        raise DataError(f"{data} does not exist.")
    if data_dir and not data_dir.is_dir():
        raise DataError(f"The data folder {data_dir} does not exist.")


def _split(values: Several) -> list[str]:
    return list(dict.fromkeys(part.strip() for value in values or [] for part in value.split(",")))


def _rate(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise SettingError(f"--learning-rate must be above 0, with a decimal point, not {text!r}.")
