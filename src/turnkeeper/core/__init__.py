"""The state of a turn and the rules that choose its next action. Pure: no I/O, no clock, no event loop."""
