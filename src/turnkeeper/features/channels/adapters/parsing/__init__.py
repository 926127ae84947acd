"""Reading what a platform hands over, with one module for each. Nothing here does I/O."""
