"""The `tfregress` command. Each module imports TensorFlow only once its arguments are checked."""

from tfregress.cli.evaluate import evaluate
from tfregress.cli.fit import fit
from tfregress.cli.predict import predict
from tfregress.cli.serve import serve
from tfregress.cli.show import show
from tfregress.lessons.command import run
from tfregress.reports.terminal import new_app, run_app


def main() -> None:
    app = new_app()
    app.info.help = "Linear, polynomial, logistic and softmax regression on TensorFlow."
    app.info.no_args_is_help = True
    for command in (run, fit, predict, evaluate, show, serve):
        app.command()(command)
    run_app(app, prog_name="tfregress")
