"""A home as one archive: its store in use, its files, and no secret unless they are asked for."""
