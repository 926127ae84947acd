"""Finding secrets in text, to mask them for people and to seal them in the store."""
