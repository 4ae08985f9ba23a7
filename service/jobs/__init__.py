"""Running stored jobs, and expiring them."""
