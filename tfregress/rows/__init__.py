"""Rows in blocks: where they come from, how they are split, and the fold over them."""
