"""What the experiments share: their data, their figures, and the runner with its options."""
