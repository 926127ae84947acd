"""One module for each line of `COMMANDS`."""
