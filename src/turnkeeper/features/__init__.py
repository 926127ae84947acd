"""One folder for each feature. Its `feature.py` declares what it adds."""
