"""What runs in a decoder process. Nothing outside this package imports it."""
