"""The services behind Hermes' web search and transcription."""

from turnkeeper.config.home import Home
from turnkeeper.core.errors import ConfigError
from turnkeeper.features.hermes.move import Move
from turnkeeper.features.web.search import web_search
from turnkeeper.redaction.scanner import Scanner

# In the order in which Hermes looks for one: our name for it, and the variables of its key and its address.
_SEARCH = {
    "tavily": ("tavily", "TAVILY_API_KEY", "TAVILY_BASE_URL"),
    "exa": ("exa", "EXA_API_KEY", ""),
    "parallel": ("parallel", "PARALLEL_API_KEY", ""),
    "firecrawl": ("firecrawl", "FIRECRAWL_API_KEY", "FIRECRAWL_API_URL"),
    "searxng": ("searxng", "", "SEARXNG_URL"),
    "brave-free": ("brave", "BRAVE_SEARCH_API_KEY", ""),
}
_TRANSCRIPTION = {
    "groq": ("GROQ_API_KEY", {"base_url": "https://api.groq.com/openai/v1", "model": "whisper-large-v3-turbo"}),
    "openai": ("VOICE_TOOLS_OPENAI_KEY", {}),
}


def move_search(move: Move) -> None:
    with move.attempt("setting", "web.search"):
        web = move.config.get("web") or {}
        chosen = str(web.get("search_backend") or web.get("backend") or "").strip().lower()
        usable = [
            name for name, (_, key, url) in _SEARCH.items() if key in move.env or (url in move.env and name != "tavily")
        ]
        if chosen and not usable:
            raise ConfigError(f"Hermes searches with {chosen}, which is not supported or has no key. See [web] search.")
        if not usable:
            return
        name, key, url = _SEARCH[chosen if chosen in usable else usable[0]]
        table = {"search": name} | ({"search_key": move.reference(key)} if key in move.env else {})
        if url in move.env:
            move.uses[url] = "It became [web] search_url."
            table["search_url"] = move.env[url].rstrip("/") + "/v2" * (name == "firecrawl")
        instead = f" Hermes' {chosen} is not supported, or has no key." * (chosen not in ("", *usable))
        if any(move.written("web", one) for one in ("search", "search_url", "search_key")):
            move.report("setting", "web.search", "kept ours", "config.toml has it already.")
        else:
            move.set_together("setting", ("web",), table, f"web_search uses {name}.{instead}", check=_check_search)


def _check_search(home: Home) -> None:
    web_search(home, Scanner(()))


def move_transcription(move: Move) -> None:
    with move.attempt("setting", "stt"):
        stt = move.config.get("stt") or {}
        if stt.get("enabled") is False or not (provider := stt.get("provider")):
            return
        variable, table = _TRANSCRIPTION.get(provider, ("", {}))
        if variable not in move.env:
            raise ConfigError(f"To transcribe voice notes as {provider} did, fill in [voice].")
        move.set(
            "setting", ("voice",), table | {"api_key": move.reference(variable)}, f"{provider} transcribes voice notes."
        )
