"""Managing the people who share a home: their keys, their pairing and their deletion."""
