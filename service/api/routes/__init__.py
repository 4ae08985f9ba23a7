"""One module per group of endpoints. Bodies pass to workers, and their answers back, as raw bytes."""
