"""Parsing each platform's payloads into `Incoming` messages. Nothing here does I/O."""
