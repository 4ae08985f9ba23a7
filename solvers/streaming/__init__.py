"""Fits to rows that are too many to hold, and can only be read from start to end."""
