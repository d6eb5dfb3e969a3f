"""The whole report of a run, for `report.html` and for a notebook."""

from collections.abc import Collection, Mapping

from tfregress.reports import overview, text
from tfregress.reports.concerns import warnings_of
from tfregress.reports.curves import MOST_EFFECTS
from tfregress.reports.effects import Effects
from tfregress.reports.gallery import Gallery
from tfregress.reports.html import checks, markup, tables
from tfregress.reports.html.effects import effect_cards
from tfregress.reports.html.markup import aside, section, tag, wrap
from tfregress.reports.network_report import network_facts, network_title
from tfregress.reports.scoring import Scoring, score_key, score_rows
from tfregress.runs.model import Model
from tfregress.runs.network import Network

_MOST_CHARTS = 24
_MOST_LAYERS = 200
_QUANTILE_RESIDUALS = (
    " A quantile residual says how extreme a target is under its predicted distribution."
    " If the model is right they are standard normal, even for small counts."
)


class Page:
    """A table model's report.

    Args:
        redrawn: The names of images to leave out, since the page's own charts show the same.

    Attributes:
        effects, gallery: What it shows of the columns, which a figure can draw too.
    """

    def __init__(self, run: Model, redrawn: Collection[str] = ()) -> None:
        self._run, self._redrawn = run.as_reported(), redrawn
        self.effects = Effects(self._run)
        self.gallery = Gallery.of(self.effects.curves, most=_MOST_CHARTS)

    def document(self, images: Mapping[str, bytes]) -> str:
        """Return a whole file, which also shows some PNG images."""
        return markup.document(overview.title(self._run), self.fragment(images))

    def fragment(self, images: Mapping[str, bytes] | None = None) -> str:
        run, effects = self._run, self.effects
        images = {name: png for name, png in (images or {}).items() if name not in self._redrawn}
        scoring, formula = Scoring.of(run), overview.formula(run)
        notes = [tag("li", note) for note in overview.notes(run)]
        is_descent = run.record.settings["solver"] != "auto" and "loss" not in images
        return markup.fragment(
            [
                tag("h1", overview.title(run)),
                tag("p", scoring.verdict if scoring else "", "lead"),
                *(tag("p", warning, "warning") for warning in warnings_of(run)),
                markup.facts(overview.facts(run)),
                tag("pre", formula) if formula else "",
                section("Scores", self._scores(scoring)),
                section("Notes", wrap("ul", notes) if notes else ""),
                section("The columns that matter", tables.columns_table(effects)),
                section("Effects", self._effects()),
                section("Checks", self._checks()),
                section("Smooth terms", tables.smooths_table(effects)),
                section("Coefficients", tables.coefficients_table(effects)),
                section(
                    "Training", markup.grid([checks.loss_card(run.history)] if is_descent else [])
                ),
                section("Figures", markup.pictures(images)),
            ]
        )

    def _scores(self, scoring: Scoring | None) -> str:
        if not scoring:
            metrics = self._run.record.metrics
            return markup.facts({name: text.number(value) for name, value in metrics.items()})
        key = score_key(scoring.rows, scoring.rare_class, self._run.predictor.schema.positive)
        lines = [f"{scoring.title}.", key, scoring.comparison]
        return markup.table(score_rows(scoring.rows)) + aside(" ".join(filter(None, lines)))

    def _effects(self) -> str:
        if not (cards := effect_cards(self.gallery)):
            return ""
        key = "Each chart changes one column, or two, while the others are held still."
        first, rest = cards[:MOST_EFFECTS], cards[MOST_EFFECTS:]
        more = markup.folded(f"Smaller effects: {len(rest)} more", markup.grid(rest))
        return aside(" ".join([key, *self.gallery.notes])) + markup.grid(first) + more

    def _checks(self) -> str:
        run, found, schema = self._run, self._run.diagnostics.checks, self._run.predictor.schema
        if schema.labels:
            drawn = markup.grid(checks.classification_cards(found))
            drawn += checks.confusion_table(found.confusion, len(schema.labels))
        else:
            drawn = markup.grid(checks.regression_cards(found, schema.target))
        key = f"Drawn from {overview.checked_rows(run)}. Bars reach two standard errors."
        if found.residuals.get("kind") == "quantile":
            key += _QUANTILE_RESIDUALS
        return drawn and aside(key) + drawn


def network_document(network: Network, images: Mapping[str, bytes]) -> str:
    """Return the page of any Keras model."""
    title, layers = network_title(network), network.layout["layers"][:_MOST_LAYERS]
    rows = [[layer["name"], layer["type"], f"{layer['weights']:,}"] for layer in layers]
    parts = [
        tag("h1", title),
        markup.facts(network_facts(network)),
        section("Layers", markup.table([["", "type", "weights"], *rows]) if rows else ""),
        section("Figures", markup.pictures(images)),
    ]
    return markup.document(title, markup.fragment(parts))
