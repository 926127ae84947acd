"""The rules of a turn. Each looks at the state and returns an action, or None to defer to the next rule."""
