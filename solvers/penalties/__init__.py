"""What a coefficient costs."""
