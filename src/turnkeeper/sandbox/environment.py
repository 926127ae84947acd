"""Environment variables that point a command's tools at our proxy, and at caches separate from the user's own."""

from collections.abc import Mapping

_CACHES = {
    "XDG_CACHE_HOME": "xdg",
    "XDG_STATE_HOME": "state",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "POETRY_CACHE_DIR": "poetry",
    "CONDA_PKGS_DIRS": "conda",
    "MPLCONFIGDIR": "matplotlib",
    "npm_config_cache": "npm",
    "PNPM_HOME": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno",
    "CARGO_HOME": "cargo",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "GOCACHE": "go-build",
    "GRADLE_USER_HOME": "gradle",
    "NUGET_PACKAGES": "nuget",
    "DOTNET_CLI_HOME": "dotnet",
    "COMPOSER_CACHE_DIR": "composer",
    "BUNDLE_USER_HOME": "bundler",
    "CCACHE_DIR": "ccache",
}
PROXIES = ("http_proxy", "https_proxy", "all_proxy")
# These would override the variables above, and send a tool to a proxy that it cannot reach.
_OTHER_PROXIES = ("pip_proxy", "npm_config_proxy", "npm_config_https_proxy", "npm_config_noproxy", "cargo_http_proxy")
_DIRECT = "localhost,127.0.0.1,::1,0.0.0.0"


def with_caches(environment: Mapping[str, str], cache: str) -> dict[str, str]:
    ours = {name: f"{cache}/{folder}" for name, folder in _CACHES.items()}
    return _replaced(environment, ours) | _append(environment, "MAVEN_OPTS", f"-Dmaven.repo.local={cache}/maven")


def with_proxy(environment: Mapping[str, str], port: int) -> dict[str, str]:
    ours = dict.fromkeys(PROXIES, f"http://127.0.0.1:{port}") | {"no_proxy": _DIRECT}
    ours |= {name.upper(): value for name, value in ours.items()} | {"NODE_USE_ENV_PROXY": "1"}
    java = " ".join(f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https"))
    kept = {name: value for name, value in environment.items() if name.lower() not in _OTHER_PROXIES}
    return _replaced(kept, ours) | _append(environment, "GRADLE_OPTS", java) | _append(environment, "MAVEN_OPTS", java)


def _replaced(environment: Mapping[str, str], ours: dict[str, str]) -> dict[str, str]:
    """Override variables with `ours`, dropping other spellings too, because npm ignores letter case in names."""
    names = {name.lower() for name in ours}
    return {name: value for name, value in environment.items() if name.lower() not in names} | ours


def _append(environment: Mapping[str, str], name: str, options: str) -> dict[str, str]:
    return {name: f"{environment.get(name, '')} {options}".strip()}
