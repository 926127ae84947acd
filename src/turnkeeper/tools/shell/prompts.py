"""Keeps commands from waiting for an editor, a pager or a password that nobody is there to give."""

import os
import re
import shutil
from collections.abc import Mapping

from turnkeeper.tools.protocol import ToolError
from turnkeeper.tools.shell.risk import Review

_EDITORS = "vi|vim|nvim|view|nano|pico|emacs|micro|hx|joe|mcedit"
_MAY_NEED_NO_KEYS = re.compile(r"-(?!(?:[nRbdopw]|nw)?$)|\+\D")  # any option but those that only change the view
_OTHER_EDITORS = "editor|sensible-editor|code|codium|cursor|subl|zed|gedit|kate|mate|gvim|emacsclient"
# The variables that would outrank EDITOR and PAGER, and those that name the user's own terminal.
_OF_THE_USER = re.compile(
    r"(SUDO_|SYSTEMD_|KUBE_|OC_|PSQL_|SOPS_|HOMEBREW_|BUNDLER_|GLAB_|BZR_|P4|CVS)EDITOR|VISUAL|FCEDIT"
    r"|(DELTA|PSQL_WATCH|GLAB|RI|PERLDOC|NIX)_PAGER|GPG_TTY|SSH_TTY"
)


def _git_editor(setting: str, otherwise: str) -> str:
    """Shell code that outranks git's settings, yet runs an editor such as `sed -i` that the command itself names."""
    named = f"$(git config --show-scope {setting} 2>/dev/null | sed -n 's/^command.//p')"
    program = "e=${e:-$" + otherwise + "}; p=${e%% *}; case ${p##*/} in"
    return f"""edit() {{ e={named}; {program} ''|{_EDITORS}|{_OTHER_EDITORS}) ;; *) eval "$e" '"$@"';; esac; }}; edit"""


# `true` leaves the file as it is, so git takes a message that it has prepared, and refuses an empty one.
_ALWAYS = {
    **dict.fromkeys(("EDITOR", "GH_EDITOR", "HGEDITOR", "JJ_EDITOR", "SVN_EDITOR"), "true"),
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER", "SYSTEMD_PAGER", "PSQL_PAGER", "BAT_PAGER"), "cat"),
    "AWS_PAGER": "",
    "GIT_EDITOR": _git_editor("core.editor", "EDITOR"),
    "GIT_SEQUENCE_EDITOR": _git_editor("sequence.editor", "GIT_EDITOR"),
}
_TERMINAL = {"TERM": "xterm-256color"}
_NO_DIALOGS = {"SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
_NO_QUESTIONS = {"GIT_TERMINAL_PROMPT": "0", "DEBIAN_FRONTEND": "noninteractive"}
_THROUGH_CAT = 'BASH_FUNC_{0}%%=() {{ command {0} "$@" | cat; return "${{PIPESTATUS[0]}}"; }}'


def without_prompts(environment: Mapping[str, str], *, has_a_terminal: bool, has_input: bool) -> dict[str, str]:
    """Only a command that has both a terminal and input may ask questions: the model can answer those."""
    kept = {name: value for name, value in environment.items() if not _OF_THE_USER.fullmatch(name)}
    if has_a_terminal:
        kept = {name: value for name, value in kept.items() if name not in ("COLUMNS", "LINES")} | _TERMINAL
    return _NO_DIALOGS | kept | _ALWAYS | ({} if has_a_terminal and has_input else _NO_QUESTIONS)


def without_paging(environment: Mapping[str, str]) -> list[str]:
    """The argv prefix that gives bash a `less` and a `more` which print everything, as they do without a terminal.

    The functions cannot go into the environment itself, because the `sh` that starts each child drops such names.
    """
    installed = (name for name in ("less", "more") if shutil.which(name, path=environment.get("PATH", os.defpath)))
    return ["/usr/bin/env", *map(_THROUGH_CAT.format, installed)]


def check_for_editors(review: Review) -> None:
    """Refuse an editor that would wait for keys. Some options, or redirected input, make it run by itself."""
    commands = (part.command for part in review.parts)
    texts = (" ".join(one.words) for one in commands if not (one.piped or one.input or one.reads))
    words = (word for text in texts if not re.search(r"[<|]", text) for word in text.split())  # of `sh -c` too
    without_input = {re.sub(r"^/.*/", "", word) for word in words}  # `./view` is the project's own script
    for name, *arguments in review.calls:
        if name in _EDITORS.split("|") and name in without_input and not any(map(_MAY_NEED_NO_KEYS.match, arguments)):
            raise ToolError(
                f"{name} would wait for keys, so nothing was run. Change files with patch or write_file. "
                "To type into a program, set pty and background, and use process."
            )
