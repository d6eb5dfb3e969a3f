"""The solvers. `solve.solve` takes a `Problem`, and returns a `Solution`."""

#: No solver forms a square matrix with a longer side than this.
MAX_MATRIX_SIDE = 4096
