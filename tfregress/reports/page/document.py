"""The whole report of a model, for `report.html` and for a notebook."""

from collections.abc import Collection, Mapping

from tfregress.reports import overview, text
from tfregress.reports.concerns import warnings_of
from tfregress.reports.effects.curves import MOST_EFFECTS
from tfregress.reports.effects.gallery import Gallery
from tfregress.reports.effects.ranking import Effects
from tfregress.reports.page import cards, markup, term_tables
from tfregress.reports.page.markup import aside, section, tag, wrap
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

    def __init__(self, model: Model, redrawn: Collection[str] = ()) -> None:
        self._model = model.as_reported()
        self._redrawn = redrawn
        self.effects = Effects(self._model)
        self.gallery = Gallery.of(self.effects.curves, most=_MOST_CHARTS)

    def document(self, images: Mapping[str, bytes]) -> str:
        """Return a whole file, which also shows some PNG images."""
        return markup.document(overview.title(self._model), self.fragment(images))

    def fragment(self, images: Mapping[str, bytes] | None = None) -> str:
        model, effects = self._model, self.effects
        images = {name: png for name, png in (images or {}).items() if name not in self._redrawn}
        scoring = Scoring.of(model)
        formula = overview.formula(model)
        notes = [tag("li", note) for note in overview.notes(model)]
        is_descent = model.record.settings["solver"] != "auto" and "loss" not in images
        history = model.history if is_descent else model.network_history
        return markup.fragment(
            [
                tag("h1", overview.title(model)),
                tag("p", scoring.verdict if scoring else "", "lead"),
                *(tag("p", warning, "warning") for warning in warnings_of(model)),
                markup.facts(overview.facts(model)),
                tag("pre", formula) if formula else "",
                section("Scores", self._scores(scoring)),
                section("Notes", wrap("ul", notes) if notes else ""),
                section("The columns that matter", term_tables.columns_table(effects)),
                section("Effects", self._effects()),
                section("Checks", self._checks()),
                section("Smooth terms", term_tables.smooths_table(effects)),
                section("Coefficients", term_tables.coefficients_table(effects)),
                section(
                    "Training", markup.grid([] if history is None else [cards.loss_card(history)])
                ),
                section("Figures", markup.pictures(images)),
            ]
        )

    def _scores(self, scoring: Scoring | None) -> str:
        if not scoring:
            metrics = self._model.record.metrics
            return markup.facts({name: text.number(value) for name, value in metrics.items()})
        key = score_key(scoring.rows, scoring.rare_class, self._model.predictor.schema.positive)
        lines = [f"{scoring.title}.", key, scoring.coverage, scoring.comparison]
        return markup.table(score_rows(scoring.rows)) + aside(" ".join(filter(None, lines)))

    def _effects(self) -> str:
        drawn = cards.effect_cards(self.gallery)
        if not drawn:
            return ""
        key = "Each chart changes one column, or two, while the others are held still."
        first, rest = drawn[:MOST_EFFECTS], drawn[MOST_EFFECTS:]
        more = markup.folded(f"Smaller effects: {len(rest)} more", markup.grid(rest))
        return aside(" ".join([key, *self.gallery.notes])) + markup.grid(first) + more

    def _checks(self) -> str:
        model = self._model
        found = model.diagnostics.checks
        schema = model.predictor.schema
        if schema.labels:
            drawn = markup.grid(cards.classification_cards(found))
            drawn += cards.confusion_table(found.confusion, len(schema.labels))
        else:
            drawn = markup.grid(cards.regression_cards(found, schema.target))
        key = f"Drawn from {overview.checked_rows(model)}. Bars reach two standard errors."
        if found.residuals.get("kind") == "quantile":
            key += _QUANTILE_RESIDUALS
        return aside(key) + drawn if drawn else ""


def network_document(network: Network, images: Mapping[str, bytes]) -> str:
    """Return the page of any Keras model."""
    title = overview.network_title(network)
    layers = network.layout["layers"][:_MOST_LAYERS]
    rows = [[layer["name"], layer["type"], f"{layer['weights']:,}"] for layer in layers]
    parts = [
        tag("h1", title),
        markup.facts(overview.network_facts(network)),
        section("Layers", markup.table([["", "type", "weights"], *rows]) if rows else ""),
        section("Figures", markup.pictures(images)),
    ]
    return markup.document(title, markup.fragment(parts))
