"""Penalties on the norms of groups of coefficients, and their solvers."""
