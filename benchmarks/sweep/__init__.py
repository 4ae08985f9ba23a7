"""Every method with its default settings, on inputs that nothing was tuned to."""
