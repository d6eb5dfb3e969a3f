"""What a chart is drawn on."""

import abc
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tfregress.reports.charts.scales import Scale

COLORS = ["#2a6fbb", "#d9822b", "#2f9464", "#c8445a", "#8660c4", "#8a6446", "#d268b4", "#27a5b5"]
BLUE, ORANGE = COLORS[:2]
GREY, DARK_GREY, INK = "#d3d8df", "#8792a1", "#465160"
#: Widths and radii are the pixels that they take beside type of this size, and grow with the type.
TYPE_SIZE = 10.5


class Pen(NamedTuple):
    """How a line looks.

    Attributes:
        dashes: The lengths of its dashes and gaps in turn, as multiples of its width.
    """

    color: str
    width: float = 1.8
    dashes: tuple[float, ...] = ()
    alpha: float = 1


class Canvas(abc.ABC):
    """A plot area between two scales.

    A chart sets the scales, and then draws its marks in their units, from the back to the front.
    A point with a NaN is left out, and one number stands for as many as the other coordinates have.
    A mark with a `label` is named in the legend. All text is plain, and may be a user's: the canvas
    escapes it, and cuts it to fit.
    """

    x: Scale
    y: Scale

    @abc.abstractmethod
    def set_scales(self, x: Scale, y: Scale) -> None: ...

    @abc.abstractmethod
    def line(self, x: ArrayLike, y: ArrayLike, pen: Pen, label: str | None = None) -> None: ...

    @abc.abstractmethod
    def segments(
        self,
        x: ArrayLike,
        y: ArrayLike,
        to_x: ArrayLike,
        to_y: ArrayLike,
        pen: Pen,
        label: str | None = None,
    ) -> None:
        """Draw a straight line from each point to another."""

    @abc.abstractmethod
    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, color: str, alpha: float) -> None:
        """Fill the space between two lines."""

    @abc.abstractmethod
    def dots(
        self,
        x: ArrayLike,
        y: ArrayLike,
        color: str,
        radius: float = 3,
        alpha: float = 1,
        label: str | None = None,
    ) -> None: ...

    @abc.abstractmethod
    def boxes(
        self, x: ArrayLike, y: ArrayLike, to_x: ArrayLike, to_y: ArrayLike, color: str
    ) -> None:
        """Fill a rectangle from each corner to the opposite one."""

    @abc.abstractmethod
    def heat_map(
        self, x_edges: np.ndarray, y_edges: np.ndarray, values: np.ndarray, shading: Scale
    ) -> None:
        """Shade `[y, x]` cells from blue to red along a scale centred on zero. NaN is grey."""

    @abc.abstractmethod
    def note(self, x: float, y: float, words: str) -> None:
        """Write a few small words above a point, running towards the middle of the chart."""

    def guide(self, x: ArrayLike, y: ArrayLike, label: str | None = None) -> None:
        """Draw the dashed line, between two points, that the marks are to be compared with."""
        start, end = points(x, y)
        self.segments(start[0], start[1], end[0], end[1], Pen(DARK_GREY, 1, (4, 3)), label)

    def error_bars(
        self, x: ArrayLike, y: ArrayLike, to_x: ArrayLike, to_y: ArrayLike, color: str
    ) -> None:
        self.segments(x, y, to_x, to_y, Pen(color, 1.5, alpha=0.7))


def points(*coordinates: ArrayLike) -> np.ndarray:
    """Put coordinates side by side, with a row for each point that has no NaN."""
    columns = np.broadcast_arrays(*(np.atleast_1d(np.asarray(one, float)) for one in coordinates))
    rows = np.column_stack(columns)
    return rows[~np.isnan(rows).any(axis=1)]
