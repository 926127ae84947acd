"""What tools may read, write and reach, and how commands are held to it."""
