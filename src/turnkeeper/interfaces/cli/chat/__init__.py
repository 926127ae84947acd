"""`turnkeeper chat`: the conversation, and the screen that shows it."""
