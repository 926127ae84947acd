"""Moving from Hermes Agent. Its folder is only read, and nothing of ours is overwritten."""
