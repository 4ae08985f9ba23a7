"""The libraries that regfit is timed against. Each runs in its own process, most in their own environment."""
