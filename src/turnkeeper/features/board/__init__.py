"""The task board. Each run of a task is a turn like any other."""
