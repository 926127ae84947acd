"""Where answers go, and where chat messages come from."""
