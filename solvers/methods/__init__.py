"""The table of what can be fitted, by which algorithm, at what cost. It imports no numba."""
