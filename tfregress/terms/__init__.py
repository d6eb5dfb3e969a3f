"""Terms: how columns become the linear predictor, one kind a file. A `Basis` is a list of them."""
