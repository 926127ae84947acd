"""Jobs on a schedule. Each firing is an ordinary turn. Start reading at `feature.py`, then `jobs.py`."""
