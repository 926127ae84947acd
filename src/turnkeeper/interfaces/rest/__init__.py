"""The REST API. Each file is a class of routes, whose types declare what they take and return."""
