"""Jobs on a schedule. Each firing is a turn like any other."""
