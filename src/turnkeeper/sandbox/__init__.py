"""The policy on what tools may read, write and reach, and its enforcement on commands."""
