"""Read models of a journal: events, the timeline and the transcript."""
