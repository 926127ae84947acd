"""Hook folders and plugins, in the formats and spellings of Hermes Agent."""
