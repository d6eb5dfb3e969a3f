"""The design matrix that is never formed, double-double arithmetic and compiled kernels."""
