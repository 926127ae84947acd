"""Bedrock, Vertex and Gemini, through `pydantic_ai.direct`. The extra `providers` brings it."""
