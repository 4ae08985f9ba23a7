"""Choosing a model on the path, and estimating its error on new rows."""
