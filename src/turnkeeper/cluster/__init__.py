"""What a gateway does besides, as one node of several."""
