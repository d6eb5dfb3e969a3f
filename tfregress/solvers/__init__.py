"""The solvers. Each takes rows and an objective, and returns a `FitResult`."""

#: No solver forms a square matrix with a longer side than this.
MAX_MATRIX_SIDE = 4096
