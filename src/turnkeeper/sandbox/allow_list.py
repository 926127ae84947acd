"""The part of the machine that members and groups may read: programs, their libraries, and toolchains."""

import glob
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from turnkeeper.sandbox.paths import Access, deepest, inside, parent
from turnkeeper.sandbox.user_folder import CERTIFICATES, Layout, holds_a_credential

_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /run/current-system/sw /sys/devices/system/cpu
    /usr/local/bin /usr/local/sbin /usr/local/lib /usr/local/lib64 /usr/local/libexec /usr/local/include
    /usr/local/share /usr/local/go
    /etc/alternatives /etc/ld.so.cache /etc/ld-musl-*.path /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts
    /etc/localtime /etc/timezone /etc/*-release /etc/debian_version /etc/protocols /etc/services /etc/fonts
    /etc/mime.types /etc/apache2/mime.types /etc/httpd/conf/mime.types /etc/python3* /etc/java* /etc/R
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates/extracted /etc/crypto-policies
    /etc/pki/ca-trust /etc/pki/tls/cert.pem /etc/pki/tls/certs/ca-bundle.crt /etc/pki/tls/openssl.cnf
    """.split()  # noqa: SIM905
_SETTINGS = ("/etc/pip.conf", "/etc/npmrc", "/etc/gitconfig")  # readable unless they hold a credential
_NOT_THE_SYSTEMS = ("/", "/usr/local", "/usr/src")  # people keep their own programs and data there
_INSTALLED_UNDER = ("/opt/", "/usr/local/")
_INTERPRETERS = ("python3", "node", "git")
_PASSED_ON = re.compile(r"LANG|LANGUAGE|LC_[A-Z]+|TZ|TERM")
_USUAL_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
# These toolchains are found through $HOME, which for a member is the workspace.
_TOOLCHAIN_HOMES = {
    "PYENV_ROOT": ".pyenv",
    "RUSTUP_HOME": ".rustup",
    "VOLTA_HOME": ".volta",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "JAVA_HOME": "",
}


class OwnersFolders(NamedTuple):
    """Real paths that stay hidden even inside a system folder."""

    workspaces: tuple[str, ...]
    others: tuple[str, ...]  # the current folder and those in `writable`, which may well be a system folder itself


class AllowList:
    """A snapshot that all confined spaces share. `layout` and `environment` are the owner's."""

    def __init__(self, layout: Layout, environment: Mapping[str, str], owners: OwnersFolders) -> None:
        self.layout = layout
        certificates = {name: path for name, path in environment.items() if CERTIFICATES.fullmatch(name)}
        named = [path for pattern in _SYSTEM for path in glob.glob(pattern)]
        named += [path for path in _SETTINGS if not holds_a_credential(path)]
        named += [*certificates.values(), *layout.toolchains, *_installations(environment.get("PATH", ""), owners)]
        real = {path: os.path.realpath(path) for path in named if path.startswith("/") and os.path.exists(path)}
        self.links = {path: to for path, to in real.items() if path != to}
        self.rules = dict.fromkeys((*owners.others, *layout.folders), Access.HIDDEN)
        self.rules |= dict.fromkeys(real.values(), Access.READ)
        self.rules |= dict.fromkeys((*_NOT_THE_SYSTEMS, *owners.workspaces), Access.HIDDEN)
        # What is hidden or guarded for the owner needs a rule too, or it would open with an approved folder above it.
        kept = [path for path, access in layout.rules.items() if access is Access.HIDDEN or not self._is_open(path)]
        self.rules |= dict.fromkeys(kept, Access.HIDDEN)
        self.closed = frozenset(path.casefold() for path, access in self.rules.items() if access is Access.HIDDEN)
        self.environment = self._environment(environment) | certificates

    def _is_open(self, path: str) -> bool:
        return path.startswith("/") and deepest(os.path.realpath(path), self.rules)[1] is Access.READ

    def _environment(self, owners: Mapping[str, str]) -> dict[str, str]:
        folders = dict.fromkeys((*owners.get("PATH", "").split(":"), *_USUAL_PATH))
        usual = {name: f"{owners.get('HOME', '')}/{folder}" for name, folder in _TOOLCHAIN_HOMES.items() if folder}
        homes = {name: owners.get(name) or usual.get(name, "") for name in _TOOLCHAIN_HOMES}
        return {
            **{name: value for name, value in owners.items() if _PASSED_ON.fullmatch(name)},
            **{name: folder for name, folder in homes.items() if self._is_open(folder)},
            "PATH": ":".join(filter(self._is_open, folders)),
        }


def _installations(search_path: str, owners: OwnersFolders) -> Iterator[str]:
    """Compilers and interpreters such as /opt/conda. A project or its virtual environment on PATH is not one."""
    programs = filter(None, (shutil.which(name, path=search_path) for name in _INTERPRETERS))
    own = [one for one in (*owners.workspaces, *owners.others) if f"{one}/".startswith(_INSTALLED_UNDER)]
    own = [one for one in own if f"{one}/" not in _INSTALLED_UNDER]
    for folder in (*search_path.split(":"), *(parent(os.path.realpath(program)) for program in programs)):
        prefix = parent(folder.rstrip("/"))
        if prefix.startswith(_INSTALLED_UNDER) and not any(inside(os.path.realpath(prefix), one) for one in own):
            has = {name for name in ("lib", "include", "pyvenv.cfg", ".git") if os.path.exists(f"{prefix}/{name}")}
            if has == {"lib", "include"}:
                yield prefix
