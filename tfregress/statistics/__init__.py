"""What is said of a fit: errors, tests, scores, and cross-validation."""
