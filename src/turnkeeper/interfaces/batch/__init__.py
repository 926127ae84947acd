"""A turn for each line of a file."""
