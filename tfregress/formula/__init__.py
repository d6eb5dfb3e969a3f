"""A formula's grammar, and its expansion into terms."""
