"""The process that drives one Chromium. Only it imports Playwright, so no page can hold up our event loop."""
