"""A provider's name in the GenAI semantic conventions. A provider that they do not list keeps its own name."""

from turnkeeper.config.urls import host, is_azure

_BY_PRESET = {
    "responses": "openai",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "bedrock": "aws.bedrock",
    "mistral": "mistral_ai",
}
_FORMATS = ("openai", "responses", "anthropic")  # with a base_url, these name a wire format that others speak too
_BY_DOMAIN = {
    "anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    "models.ai.azure.com": "azure.ai.inference",
    "inference.ai.azure.com": "azure.ai.inference",
    "cohere.ai": "cohere",
    "cohere.com": "cohere",
    "deepseek.com": "deepseek",
    "groq.com": "groq",
    "mistral.ai": "mistral_ai",
    "ml.cloud.ibm.com": "ibm.watsonx.ai",
    "openrouter.ai": "openrouter",
    "perplexity.ai": "perplexity",
    "x.ai": "x_ai",
}


def conventional_name(provider: str, base_url: str) -> str:
    by_address = _by_address(provider, base_url) if provider in _FORMATS else None
    return by_address or _BY_PRESET.get(provider, provider)


def _by_address(provider: str, base_url: str) -> str | None:
    name = host(base_url)
    for domain, known in _BY_DOMAIN.items():
        if f".{name}".replace("-aiplatform.", ".aiplatform.").endswith(f".{domain}"):  # a region prefixes Vertex's host
            return known
    if name.startswith("bedrock-") and name.endswith((".amazonaws.com", ".api.aws")):
        return "aws.bedrock"
    return "azure.ai.openai" if provider != "anthropic" and is_azure(base_url) else None
