"""Runs turns: claims each from the store, asks the core for the next action, and executes it."""
