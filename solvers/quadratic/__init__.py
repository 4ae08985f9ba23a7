"""Minimisers of a quadratic plus a penalty: the inner step of the convex algorithms."""
