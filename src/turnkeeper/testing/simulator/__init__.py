"""Runs the real core, store, runner, observers and deliveries under seeded faults on a virtual clock. Not public.

python -m turnkeeper.testing.simulator --schedules 1000
python -m turnkeeper.testing.simulator --first SEED --schedules 1 --trace
"""
