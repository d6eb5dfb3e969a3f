"""Solvers for a smooth loss."""
