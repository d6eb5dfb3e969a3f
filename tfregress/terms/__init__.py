"""Terms: how columns become the linear predictor, one kind a file. A `Basis` is a list of them."""

import tfregress.terms.former  # noqa: F401
