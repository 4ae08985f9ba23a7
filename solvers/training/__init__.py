"""Regularising by training: gradient steps on linear models and networks, with early stopping and dropout."""
