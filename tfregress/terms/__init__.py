"""Terms: how columns become the linear predictor, one kind a file. A `Basis` is a list of them."""

# The built-in kinds. Defining a kind, here or in a user's module, enters it in `Term.kinds`.
from tfregress.terms import (  # noqa: F401
    category,
    grouped,
    indicator,
    interaction,
    number,
    poly,
    product,
    season,
    shrunk,
    spline,
)
