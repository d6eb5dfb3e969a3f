"""A frame and its file get the same plan of columns."""

import pandas as pd
import pytest

from tfregress.fitting.planner import Choices, plan_columns
from tfregress.formula.formula import Formula
from tfregress.tables import open_table
from tfregress.tables.dataframes import FrameColumns

FRAME = pd.DataFrame(
    {
        "area": [1.5, 2.0, 4.0],
        "town": ["Ayr", "Perth", "Ayr"],
        "sold": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-03-05"]),
        "new": [True, False, True],
        "grade": pd.Categorical(["low", "high", "low"], ["low", "high"], ordered=True),
        "rooms": [3, 4, 3],
        "price": [10.0, 20.0, 35.0],
    }
)
ALL = ["area", "town", "sold", "new", "grade", "rooms"]


@pytest.mark.parametrize(
    ("choices", "features", "droppable"),
    [
        (Choices("price"), ALL, {"town", "grade"}),
        (Choices("price", roles={"offset": "area", "cluster": "town"}), ALL[2:], {"grade"}),
        (Choices("price", roles={"cluster": "town"}, kept=frozenset(["town"])), ALL, {"grade"}),
        (Choices("price", weights="rooms", dropped=frozenset(["grade"])), ALL[:4], {"town"}),
        (Choices("price", categorical=frozenset(["rooms"])), ALL, {"town", "grade"}),
        (Choices(formula=Formula("price ~ . + town:area")), ALL, {"grade"}),
        (Choices("price", Formula("C(rooms) + new")), ["new", "rooms"], set()),
    ],
)
def test_a_frame_and_its_file_are_planned_alike(tmp_path, choices, features, droppable):
    FRAME.to_parquet(tmp_path / "houses.parquet")
    plan = plan_columns(FrameColumns(FRAME), choices)
    assert plan == plan_columns(open_table([tmp_path / "houses.parquet"]), choices)
    assert (plan.schema.names, plan.schema.target) == (features, "price")
    assert plan.droppable == droppable


def test_a_suspect_stays_if_it_is_asked_for_or_all_are_suspects():
    def suspects(choices, names):
        return plan_columns(FrameColumns(FRAME), choices, lambda c: c.name in names).suspects

    assert suspects(Choices("price"), ["rooms"]) == ("rooms",)
    assert suspects(Choices("price", kept=frozenset(["rooms"])), ["rooms"]) == ()
    assert suspects(Choices("price", Formula("area + rooms")), ["rooms"]) == ()
    assert suspects(Choices("price"), ALL) == ()
