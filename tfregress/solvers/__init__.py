"""The solvers. Each takes rows and an objective, and returns a `FitResult`."""
