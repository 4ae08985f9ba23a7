"""Regularised models: arrays in, arrays out."""
