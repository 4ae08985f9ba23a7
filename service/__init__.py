"""The HTTP service around the solvers."""
