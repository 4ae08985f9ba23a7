"""The sorted L1 norm, and its solvers."""
