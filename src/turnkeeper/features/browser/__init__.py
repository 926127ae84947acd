"""A real browser for the agent. Each session drives its own Chromium, through a worker process."""
