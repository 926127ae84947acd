"""Imports a Hermes Agent home. That folder is only read, and nothing in Turnkeeper's home is overwritten."""
