"""One module for each command that belongs to no feature."""
