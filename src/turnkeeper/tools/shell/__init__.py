"""The tools that run shell commands, and the analysis that decides which commands need approval."""
