"""Writing SavedModels, and the run folders around them."""
