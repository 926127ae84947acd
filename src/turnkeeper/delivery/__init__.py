"""Sending what is in the outbox, at least once."""
