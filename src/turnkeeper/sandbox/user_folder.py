"""Access to the user's home directory, whose dotfiles hold keys, logins and histories, but also toolchains."""

import contextlib
import functools
import glob
import hashlib
import logging
import os
import pwd
import re
import time
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field

from turnkeeper.sandbox.paths import Access, child, entries, inside, parent, upward, version

log = logging.getLogger(__name__)
_ALSO_HIDDEN = ("Library", "snap")  # macOS and Ubuntu's snaps use these in place of dot folders
_TOOLCHAINS = """
    .pyenv .rye .pixi .virtualenvs .venv .venvs .conda/envs .micromamba .local/lib .local/pipx .local/share/pipx
    .local/share/uv/python .local/share/uv/tools .local/share/virtualenvs .local/share/mamba/envs
    .nvm .fnm .local/share/fnm .volta .nodenv .npm-global .local/share/pnpm .yarn .bun .deno
    .cargo .rustup .goenv .gvm .sdkman .jenv .jdks .m2/repository .dotnet
    .rbenv .rvm .rubies .gem .local/share/gem .ghcup .cabal/store .opam .juliaup .swiftly .zvm
    .asdf .tool-versions .local/share/mise .linuxbrew .nix-profile .local/state/nix/profiles
    """.split()  # noqa: SIM905
_OF_GIT = (".config/git/ignore", ".config/git/attributes", ".gitignore", ".gitignore_global", ".gitmessage")
_SETTINGS = (".gitconfig", ".config/git/config")  # readable unless they hold a credential
CERTIFICATES = re.compile(r"SSL_CERT_(FILE|DIR)|\w+_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO|PIP_CERT")
# People link single entries of these into a folder of dotfiles.
_FOLDERS_WITH_LINKS = (".config", ".ssh", ".aws", ".kube", ".docker")
_CREDENTIALS = re.compile(
    r"\.?(ssh|aws|azure|kube|docker|gnupg|password-store|gh|gcloud|netrc|npmrc|yarnrc(\.yml)?|pypirc|pgpass|\w*_history)"
    r"|\.env(\..*)?|(.*[._-])?(credentials?|secrets?|tokens?|auth)(\.(json|toml|ya?ml|ini|txt|xml|db))?|id_\w+|.*\.key",
    re.IGNORECASE,
)
_CONFIG_FILES = ("config", "config.toml", "config.json", "bunfig.toml", ".bunfig.toml", "pip.conf", "etc/npmrc")
_NVMS_SETTINGS = "versions/node/*/etc/npmrc"
A_CREDENTIAL = re.compile(
    r"://[^/\s]*:[^/\s]*@|https?://[^/\s]*@|token|pass(word|wd)?\s*=|secret|extraheader|api[_-]?key|cookie",
    re.IGNORECASE,
)
_DOTFILES = re.compile(r"/\.?(dot-?files?|dots|homesick|yadm|chezmoi|home-manager)\b[^/]*/", re.IGNORECASE)
_STALE_FOR = 1  # seconds
_PUT_BACK_WITHIN = 10  # seconds that a removed link's target stays hidden. A credential stays hidden for good
_SHARED = ("/bin", "/dev", "/etc", "/lib", "/nix", "/proc", "/sys", "/usr")


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _ALSO_HIDDEN


class Layout(Struct):
    """A snapshot of the access rules for the user's folders."""

    folders: tuple[str, ...]
    folded_folders: frozenset[str]  # in lower case
    rules: dict[str, Access] = field(default_factory=dict)
    closed: frozenset[str] = frozenset()  # the paths that `rules` hides, in lower case
    linked: set[str] = field(default_factory=set)  # hidden only as targets of links, and not credentials
    links_to: dict[str, list[str]] = field(default_factory=dict)  # the hidden links, by their target
    on_path: set[str] = field(default_factory=set)  # readable only because the environment names them
    toolchains: set[str] = field(default_factory=set)  # the readable ones, by the paths that programs use
    links: dict[str, str] = field(default_factory=dict)  # from the path that programs use to its readable target
    versions: dict[str, object] = field(default_factory=dict)  # of each path examined, to detect changes


class UserFolders:
    """$HOME, and the account's home directory if that differs. `memory` is our folder of linked credentials."""

    def __init__(self, environment: Mapping[str, str], memory: str) -> None:
        self._memory = memory
        named = [environment.get("HOME", "")]
        with contextlib.suppress(KeyError):  # a container's user may have no account
            named.append(pwd.getpwuid(os.getuid()).pw_dir)
        self.paths = tuple(dict.fromkeys(os.path.realpath(one) for one in named if one.startswith("/")))
        certificates = [value for name, value in environment.items() if CERTIFICATES.fullmatch(name)]
        programs = environment.get("PATH", "").split(":")
        self._named = [one for one in (*programs, *certificates, "/etc/resolv.conf") if one.startswith("/")]
        self._layout: Layout | None = None
        self._checked_at = 0.0
        self._credentials: set[str] = set()  # the present and past targets of links to credentials
        self._unlinked: dict[str, float] = {}  # the targets of removed links, each with when it stops being hidden

    def layout(self, *, may_be_stale: bool = False) -> Layout:
        """Return the layout. A stale one will do for a single file, because new dotfiles are hidden by name."""
        if self._layout and may_be_stale and time.monotonic() < self._checked_at + _STALE_FOR:
            return self._layout
        is_due = any(until < time.monotonic() for until in self._unlinked.values())
        if self._layout is None or is_due or any(version(path) != seen for path, seen in self._layout.versions.items()):
            self._layout = self._build_layout()
        self._checked_at = time.monotonic()
        return self._layout

    def _build_layout(self) -> Layout:
        layout = Layout(self.paths, frozenset(folder.casefold() for folder in self.paths))
        for folder in self.paths:
            self._hide(folder, layout)
        # A command that can write in the user's folder can remove a link, and that must not expose the link's target.
        now, gone = time.monotonic(), (self._layout or layout).links_to.keys() - layout.links_to.keys()
        lasting = {real: until for real, until in self._unlinked.items() if until > now and real not in layout.links_to}
        self._unlinked = lasting | dict.fromkeys(gone, now + _PUT_BACK_WITHIN)
        credentials = self._remembered(layout.links_to.keys() - layout.linked)
        layout.rules |= dict.fromkeys((*self._unlinked, *credentials), Access.HIDDEN)
        for folder in self.paths:
            present = {entry.name for entry in entries(folder)}
            for name in (one for one in (*_TOOLCHAINS, *_OF_GIT, *_SETTINGS) if one.partition("/")[0] in present):
                path = child(folder, name)
                is_safe = not (name in _SETTINGS and _holds_a_credential(path, layout))
                if is_safe and _make_readable(path, layout) and name in _TOOLCHAINS:
                    layout.toolchains.add(path)
            if not os.path.islink(own_programs := child(folder, "bin")):  # a login puts it on PATH
                layout.rules[own_programs] = Access.GUARDED
            else:
                _make_readable(own_programs, layout)
            for path in _git_hooks(folder):
                _make_readable(path, layout)
        for path in [path for path in map(os.path.normpath, self._named) if self._needs_opening(path, layout)]:
            layout.on_path |= {os.path.realpath(path)} - layout.rules.keys()
            _make_readable(path, layout)
        layout.closed = frozenset(path.casefold() for path, access in layout.rules.items() if access is Access.HIDDEN)
        return layout

    def _remembered(self, credentials: set[str]) -> set[str]:
        """Save `credentials`, and return them with all earlier ones: a command may break a link that led to one."""
        with contextlib.suppress(OSError):
            kept = {os.readlink(entry) for entry in entries(self._memory)}
            self._credentials |= kept
            for path in filter(os.path.exists, credentials - kept):
                os.makedirs(self._memory, mode=0o700, exist_ok=True)
                os.symlink(path, child(self._memory, hashlib.sha256(os.fsencode(path)).hexdigest()))
        self._credentials |= credentials
        return self._credentials

    def _hide(self, folder: str, layout: Layout) -> None:
        hidden = [entry for entry in _listed(folder, layout) if is_hidden(entry.name)]
        layout.rules |= {entry.path: Access.HIDDEN for entry in hidden if not entry.is_symlink()}
        deeper = [entry for name in _FOLDERS_WITH_LINKS for entry in _listed(child(folder, name), layout)]
        deeper += [one for entry in deeper if _is_a_credential(entry.name) for one in _listed(entry.path, layout)]
        for link in (entry.path for entry in (*hidden, *deeper) if entry.is_symlink() or _is_a_credential(entry.name)):
            if (real := os.path.realpath(link)) == link:  # the path goes through no link
                continue
            is_too_broad = any(inside(one, real) for one in (*self.paths, "/tmp", "/var/tmp"))
            if not is_too_broad and not any(inside(real, one) for one in _SHARED):
                layout.rules[real] = Access.HIDDEN
                layout.links_to.setdefault(real, []).append(link)
                if not any(map(_CREDENTIALS.fullmatch, link.removeprefix(folder).split("/"))):
                    layout.linked.add(real)

    def _needs_opening(self, path: str, layout: Layout) -> bool:
        """Whether a path from the environment is hidden and may be opened. ~, ~/.config and ~/.local never are."""
        real = os.path.realpath(path)
        names = [name for folder in self.paths if inside(path, folder) for name in path[len(folder) :].split("/")]
        is_covered = real.startswith(("/tmp/", "/run/")) or any(inside(real, one) for one in layout.rules)
        is_whole = any(inside(one, real) for one in self.paths) or names[1:] in ([".config"], [".local"])
        return (is_covered or any(map(is_hidden, names))) and not is_whole and not _is_a_credential(path)


def _make_readable(path: str, layout: Layout) -> bool:
    """Try to make `path` readable, except for its credential files. It is guarded, since it also runs unsandboxed."""
    if not _exists(path, layout):
        return False
    real = os.path.realpath(path)
    if real != path and _exposes_hidden_target(path, real, layout):
        _warn_once(path, real)
        return False
    layout.rules[real] = Access.GUARDED
    layout.linked.discard(real)
    layout.links |= {path: real} if path != real else {}
    files = [entry.path for entry in _listed(real, layout) if _is_a_credential(entry.name) and _is_data(entry.path)]
    settings = [child(real, name) for name in _CONFIG_FILES] + glob.glob(f"{glob.escape(real)}/{_NVMS_SETTINGS}")
    for file in (*files, *(file for file in settings if _holds_a_credential(file, layout))):
        layout.rules[os.path.realpath(file)] = Access.HIDDEN
    return True


def _exposes_hidden_target(path: str, real: str, layout: Layout) -> bool:
    """Whether following the link at `path` would expose a place that is hidden for another reason.

    A command may have made the link, so such a target is trusted only if it has the same name or is among dotfiles.
    """

    def is_its_own(hidden: str) -> bool:
        is_an_entry = parent(hidden) in layout.folders and is_hidden(os.path.basename(hidden))
        links = layout.links_to.get(hidden)
        return not is_an_entry and links is not None and all(inside(path, link) for link in links)

    hidden = [one for one, access in layout.rules.items() if access is Access.HIDDEN and inside(real, one)]
    if all(map(is_its_own, hidden)) and not real.startswith(("/run/", "/tmp/")):
        return False
    is_the_same_name = os.path.basename(path).lstrip(".") == os.path.basename(real).lstrip(".")
    first_names = [path[len(folder) + 1 :].partition("/")[0] for folder in layout.folders if inside(path, folder)]
    is_a_dotfile = any(is_hidden(name) or name == "bin" for name in first_names) and bool(_DOTFILES.search(real))
    is_a_dotfile &= all(is_its_own(one) for one in hidden if one in layout.links_to and _DOTFILES.search(one))
    return not (is_the_same_name or is_a_dotfile) or any(map(_is_a_credential, upward(real)))


@functools.cache
def _warn_once(path: str, real: str) -> None:
    log.warning("%s is a link to %s, which tools cannot read. If they should, list it in [tools] readable.", path, real)


def _git_hooks(folder: str) -> list[str]:
    """The global hook folders that the user's git settings name in core.hooksPath."""
    files = (child(folder, name) for name in _SETTINGS)
    texts = [Path(file).read_bytes() for file in files if os.access(file, os.R_OK) and os.path.isfile(file)]
    if not any(b"hookspath" in text.lower() for text in texts):
        return []
    from turnkeeper.sandbox.git import settings_in

    named = [value or "" for text in texts for key, value in settings_in(text) or () if key == "core.hookspath"]
    paths = [folder + one[1:] if one.startswith("~/") else one for one in named]
    return [path for path in paths if path.startswith("/") and not path.startswith("/dev/")]


def _is_data(path: str) -> bool:
    """Whether `path` is a folder or a non-executable file. A program named ssh or kube is not a credential."""
    return os.path.isdir(path) or (os.path.isfile(path) and not os.access(path, os.X_OK))


def _exists(path: str, layout: Layout) -> bool:
    """Whether `path` exists. Also records the version of the nearest existing folder, to notice later changes."""
    nearest = next(one for one in upward(path) if os.path.exists(one))
    if nearest not in layout.versions and (nearest != path or os.path.isdir(path)):
        layout.versions[nearest] = version(nearest)
    return nearest == path


def _listed(folder: str, layout: Layout) -> list[os.DirEntry[str]]:
    return entries(folder) if _exists(folder, layout) else []


def _is_a_credential(path: str) -> bool:
    return bool(_CREDENTIALS.fullmatch(path.rpartition("/")[2]))


def _holds_a_credential(file: str, layout: Layout) -> bool:
    if not os.path.isfile(file):
        return False
    layout.versions[file] = version(file)
    return holds_a_credential(file)


def holds_a_credential(file: str) -> bool:
    try:
        return bool(A_CREDENTIAL.search(Path(file).read_text(errors="replace")))
    except OSError:
        return True
