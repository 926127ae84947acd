"""What an agent remembers between sessions: its memory files, and a search of earlier conversations."""
