"""Bedrock, Vertex and Gemini, through `pydantic_ai.direct`. The extra `providers` installs that library."""
