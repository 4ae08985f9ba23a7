"""Reading, storing and encoding data."""
