"""Running one claimed turn."""
