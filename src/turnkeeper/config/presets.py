"""Each provider's default URL, key variable and model."""

from msgspec import Struct


class Preset(Struct, frozen=True):
    base_url: str = ""  # empty if the provider has no fixed address
    key_variable: str = ""  # empty if the provider needs no key
    name: str = ""  # the default model; empty if the user must name one
    context_window: int = 128_000  # of the default model
    url_variable: str = ""  # a variable that overrides `base_url` when the key comes from `key_variable`


ADAPTED = ("google", "vertex", "bedrock")  # these need the extra `providers`
UNLISTED = ("ollama", "local", "proxy", "scripted")  # the server sets their context window, not the model
PRESETS = {
    "openai": Preset("https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-5.4", 1_050_000, "OPENAI_BASE_URL"),
    "anthropic": Preset(
        "https://api.anthropic.com", "ANTHROPIC_API_KEY", "claude-sonnet-5-5", 1_000_000, "ANTHROPIC_BASE_URL"
    ),
    "openrouter": Preset(
        "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "anthropic/claude-sonnet-5.5", 1_000_000
    ),
    # Ollama's own default below 24 GiB of video memory. It silently drops the start of a longer prompt.
    "ollama": Preset("http://localhost:11434/v1", "", "gpt-oss:20b", 4096),
    "gemini": Preset(
        "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "gemini-3.8-flash", 1_000_000
    ),
    "deepseek": Preset("https://api.deepseek.com", "DEEPSEEK_API_KEY", "deepseek-flash", 1_000_000),
    "groq": Preset("https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b", 131_072),
    "mistral": Preset("https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral-medium-latest", 262_144),
    "responses": Preset("https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-5.4", 1_050_000),
    "google": Preset("https://generativelanguage.googleapis.com", "GEMINI_API_KEY", "gemini-3.8-flash", 1_000_000),
    "vertex": Preset(),
    "bedrock": Preset(),
    "local": Preset(context_window=8192),
    "proxy": Preset(name="turnkeeper"),
    "scripted": Preset(),
}
