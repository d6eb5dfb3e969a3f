"""A regular package, so that it comes before the `tests` that some benchmark peers install."""
