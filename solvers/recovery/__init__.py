"""Best subset, the Dantzig selector and basis pursuit."""
