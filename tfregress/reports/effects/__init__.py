"""What each column does in a model, as numbers and as words. Nothing here draws or lays out."""
