"""`Schema.bind` is the one rule by which the names of new data meet a model's."""

import pytest

from tfregress.errors import DataError
from tfregress.rows.schema import Schema
from tfregress.tables import Column, Kind


def schema_of(*names, **roles):
    return Schema(tuple(Column(name, Kind.NUMBER) for name in names), **roles)


@pytest.mark.parametrize(
    ("inputs", "names", "positions"),
    [
        (["a", "b"], ["b", "id", "a"], {"a": 2, "b": 0}),
        (["lot size"], [" Lot  SIZE"], {"lot size": 0}),
        (["a"], ["A", "a"], {"a": 1}),
        (["0", "1"], [1, 0], {"0": 1, "1": 0}),
        (["ab", "AB"], ["ab", "Ab"], {"ab": 0, "AB": 1}),
        (["ab", "AB"], ["ab"], {"ab": 0}),
        (["ab", "AB"], ["Ab"], {}),
    ],
)
def test_an_exact_name_comes_first_and_none_serves_two_inputs(inputs, names, positions):
    assert schema_of(*inputs).bind(names) == (positions, set())


def test_an_exposure_is_an_input_and_a_cluster_is_not():
    schema = schema_of("a", exposure="years", cluster="firm")
    assert schema.bind(["firm", "YEARS", "a"]).positions == {"a": 2, "years": 1}


@pytest.mark.parametrize(
    ("names", "problem"),
    [(["b"], "is missing"), (["a", "a"], "more than once"), (["A", " a"], "more than once")],
)
def test_an_input_must_be_there_once(names, problem):
    with pytest.raises(DataError, match=f"column 'a', which .*{problem}"):
        schema_of("a").bind(names).position("a")
