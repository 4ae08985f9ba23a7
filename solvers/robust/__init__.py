"""Algorithms for the losses that outliers do not sway."""
