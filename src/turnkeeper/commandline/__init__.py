"""What every command shares: output, options, logging, signals, and opening the home."""
