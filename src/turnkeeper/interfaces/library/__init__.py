"""Turnkeeper from Python."""
