"""Reading the YAML that people bring along: manifests, front matter, and Hermes Agent's settings."""

from pathlib import Path
from typing import Any

from turnkeeper.config.files import error_in, read_text
from turnkeeper.core.text import one_line


def parse_mapping(text: str, file: Path, first_line: int = 1) -> dict[str, Any]:
    """Parse a mapping as YAML 1.2, in which `off` and `22:30` are text. Raises ConfigError."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        document = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + first_line}" if mark else ""
        problem = str(getattr(error, "problem", error)).partition(" with value ")[0]  # the value may be a secret
        advice = ' Put quotes around text that holds ": ".' if problem.startswith("mapping values") else ""
        if "\xa0" in text:  # it comes with pasted text, and looks like a space in an editor
            advice += " The file has no-break spaces, which YAML does not read as spaces. Type plain ones."
        raise error_in(file, f"not valid YAML{where}: {one_line(problem)}.{advice}") from None
    if not isinstance(document, dict | None):
        raise error_in(file, "it must hold keys and values, as in `name: example`.")
    return {str(key): value for key, value in (document or {}).items()}


def read_mapping(file: Path) -> dict[str, Any]:
    """The mapping in a YAML file, which is empty if there is no such file."""
    return parse_mapping(read_text(file), file)


def file_named(folder: Path, name: str) -> Path | None:
    """Find a file in any letter case, and as .yml too, since it may come from a case-insensitive disk."""
    wanted = (name.lower(), name.lower().replace(".yaml", ".yml"))
    if (folder / name).exists():
        return folder / name
    return next((path for path in sorted(folder.iterdir()) if path.name.lower() in wanted), None)
