"""Terms as JSON and plain arrays, which run no code when they are read."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tfregress.errors import RunFolderError
from tfregress.linalg.scaling import Scaling
from tfregress.rows.schema import Schema
from tfregress.terms.basis import Basis
from tfregress.terms.category import Category
from tfregress.terms.number import Number
from tfregress.terms.poly import Poly
from tfregress.terms.term import Term


def to_arrays(basis: Basis) -> dict[str, np.ndarray]:
    """Return what `np.savez` needs to hold a basis. The array `terms` is UTF-8 JSON."""
    saved = {"fill": basis.fill}
    descriptions = []
    if basis.limits is not None:
        saved["limits"] = np.array(basis.limits)
    for position, term in enumerate(basis.terms):
        description, arrays = describe(term)
        descriptions.append(description)
        saved |= {f"term{position}_{name}": array for name, array in arrays.items()}
    return saved | {"terms": np.array(json.dumps(descriptions).encode())}


def from_arrays(saved: Mapping[str, np.ndarray], schema: Schema) -> Basis:
    """Read what `to_arrays` gave, or the arrays of a run folder of format 1."""
    if "terms" in saved:
        descriptions = enumerate(json.loads(saved["terms"].item()))
        terms = tuple(restore(one, saved, f"term{position}_") for position, one in descriptions)
    else:
        terms = _terms_of_format_1(saved, schema)
    limits = tuple(saved["limits"].tolist()) if "limits" in saved else None
    return Basis(terms, saved["fill"], len(schema.levels), limits=limits)


def describe(term: Term) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Split a term into a description, which is JSON, and the arrays that it names."""
    state = term.state
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    scalings = {
        name: np.array([value.center, value.scale])
        for name, value in state.items()
        if isinstance(value, Scaling)
    }
    settings = {name: state[name] for name in state if name not in arrays | scalings}
    names = {"arrays": list(arrays), "scalings": list(scalings)}
    return {"kind": term.kind, "settings": settings, **names}, arrays | scalings


def restore(
    description: Mapping[str, Any], arrays: Mapping[str, np.ndarray], prefix: str = ""
) -> Term:
    """Undo `describe`."""
    state = dict(description["settings"])
    state |= {name: arrays[prefix + name] for name in description["arrays"]}
    state |= {name: Scaling(*arrays[prefix + name]) for name in description["scalings"]}
    return kind_called(description["kind"])(**state)


def kind_called(name: str) -> type[Term]:
    if name not in Term.kinds:
        raise RunFolderError(
            f"The model has a term of an unknown kind, {name!r}. "
            "Upgrade tfregress, or first import the module that defines it."
        )
    return Term.kinds[name]


def _terms_of_format_1(saved: Mapping[str, np.ndarray], schema: Schema) -> tuple[Term, ...]:
    columns = schema.number_names
    degree, min_degree = saved["degrees"].tolist()
    numbers: Term = Number.on(schema, columns)
    if degree > 1 and columns:
        scaling = Scaling(*saved["column_scaling"])
        numbers = Poly.on(
            schema, columns, degree=degree, min_degree=min_degree, column_scaling=scaling
        )
    numbers = replace(numbers, scaling=Scaling(*saved["term_scaling"]))
    if not schema.levels:
        return (numbers,)
    counts = list(map(len, schema.levels.values()))
    return numbers, Category.on(schema, list(schema.levels), counts=counts, shares=saved["shares"])
