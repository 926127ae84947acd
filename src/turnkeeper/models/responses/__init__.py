"""OpenAI's Responses API, without state at the provider: each request holds the whole history."""
