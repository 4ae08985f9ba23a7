"""Cleaning a signal or an image: the design is the identity, and the coefficients are the result."""
