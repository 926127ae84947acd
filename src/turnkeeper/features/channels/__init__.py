"""Chat platforms: receiving people's messages, and sending answers back."""
