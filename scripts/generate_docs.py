"""Rewrite the regions of docs/*.md that come from the code. With --check, name the stale pages and change nothing.

A region lies between `<!-- generated: NAME -->` and `<!-- end generated -->`, and NAME is a key of REGIONS.
"""

import argparse
import ast
import inspect
import itertools
import json
import re
import sys
import typing
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec import inspect as schema

from turnkeeper.app import wiring
from turnkeeper.config.presets import PRESETS
from turnkeeper.config.settings import Settings
from turnkeeper.config.validation import describe, tables
from turnkeeper.core.endings import MEANINGS, Reason
from turnkeeper.features.plugins.names import usual_exit_reason


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def code(text: str) -> str:
    return f"`{text}`" if text else ""


def descriptions(record: type) -> dict[str, str]:
    """The string under each field. Python drops these when it compiles, so they cost nothing at start-up."""
    found = {}
    for base in reversed(record.__mro__):
        if base.__module__.startswith("turnkeeper."):
            (definition,) = ast.parse(inspect.getsource(base)).body
            for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case (
                        ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]),
                        ast.Expr(value=ast.Constant(value=str(text))),
                    ):
                        found[name] = " ".join(text.split())
                    case _:
                        continue
    return found


def meaning(table: schema.StructType, field: schema.Field) -> str:
    text = descriptions(table.cls).get(field.name)
    if text is None:
        sys.exit(f"{table.cls.__name__}.{field.name} has no description. Put a string on the line below it.")
    return text


def default(field: schema.Field) -> str:
    shown = field.default != "" and isinstance(field.default, str | int | float)
    return code(json.dumps(field.default)) if shown else ""


def settings() -> str:
    sections = []
    first_header: dict[type, str] = {}
    (_, root), *_ = tables(schema.type_info(wiring.schema()))
    described = descriptions(Settings) | {one.key: one.description for f in wiring.features() for one in f.settings}
    for top in root.fields:
        for position, (header, table) in enumerate(tables(top.type, top.encode_name)):
            sections += [f"### `{header}`", described[top.name] if position == 0 else ""]
            if first_header.setdefault(table.cls, header) != header:
                sections.append(f"The keys are those of `{first_header[table.cls]}`.")
                continue
            keys = table.fields
            if (base := table.cls.__mro__[1]) in first_header:
                sections.append(f"The keys are those of `{first_header[base]}`, and:")
                keys = tuple(key for key in keys if key.name not in typing.get_type_hints(base))
            rows = [(code(key.encode_name), describe(key.type), default(key), meaning(table, key)) for key in keys]
            sections.append(markdown_table(("key", "takes", "default", "meaning"), rows))
    return "\n\n".join(filter(None, sections))


def providers() -> str:
    rows = [
        (code(name), code(preset.base_url), code(preset.key_variable), code(preset.name), f"{preset.context_window:,}")
        for name, preset in PRESETS.items()
    ]
    return markdown_table(("provider", "base URL", "key variable", "default model", "context window"), rows)


def spelled(reason: Reason) -> str:
    if reason in (Reason.STEERED, Reason.CANCELLED):
        return "no hooks"
    return code("max_iterations_reached(N/M)" if reason is Reason.STEP_LIMIT else usual_exit_reason(reason))


def endings() -> str:
    when = descriptions(Reason)
    rows = [
        (meaning.status, code(reason), when[reason.name], (meaning.notice or "").format(limit="…"), spelled(reason))
        for reason, meaning in MEANINGS.items()
    ]
    return markdown_table(("status", "reason", "when", "notice", "in hooks"), rows)


REGIONS: dict[str, Callable[[], str]] = {
    "endings": endings,
    "providers": providers,
    "settings": settings,
}


def regenerated(page: Path) -> str:
    def fill(region: re.Match[str]) -> str:
        name = region["name"]
        if name not in REGIONS:
            sys.exit(f"{page}: no region is named {name}. There are {', '.join(REGIONS)}.")
        if not region["end"]:
            sys.exit(f"{page}: the region {name} lacks its <!-- end generated -->.")
        return f"<!-- generated: {name} -->\n\n{REGIONS[name]()}\n\n{region['end']}"

    pattern = r"(?s)<!-- generated: (?P<name>\S+) -->.*?(?:(?P<end><!-- end generated -->)|(?=<!-- generated:)|\Z)"
    return re.sub(pattern, fill, page.read_text("utf-8"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).resolve().parent.parent / "docs")
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()
    pages = sorted(arguments.folder.glob("*.md"))
    stale = {page: text for page in pages if (text := regenerated(page)) != page.read_text("utf-8")}
    if arguments.check and stale:
        sys.exit(f"Out of date: {', '.join(page.name for page in stale)}. Run `make docs`.")
    for page, text in stale.items():
        page.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
