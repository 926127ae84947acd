"""Putting the program together: the `Feature` protocol, the list of features, and an engine with them all."""
