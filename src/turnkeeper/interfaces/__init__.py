"""The ways in: each admits messages and shows endings, and nothing more."""
