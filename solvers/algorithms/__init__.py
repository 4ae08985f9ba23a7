"""Ways to fit a path of models to a sample of rows."""
