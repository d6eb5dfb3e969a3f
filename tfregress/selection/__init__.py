"""Choosing a model: its penalty by cross-validation, and its formula by a search."""
