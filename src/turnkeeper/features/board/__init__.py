"""The task board. Each run of a task is an ordinary turn. Start reading at `feature.py`, then `board.py`."""
