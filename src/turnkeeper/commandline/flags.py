"""Options that several commands share, and the printing of lists that `--limit` and `--json` control."""

from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

import typer

from turnkeeper.commandline import output

T = TypeVar("T")
_LARGEST = 2**31 - 1
_TABLE_ROWS = 20

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[
    int | None, typer.Option(min=1, metavar="N", help=f"The newest N. Default: {_TABLE_ROWS}, or all with --json.")
]
Session = Annotated[
    str | None, typer.Option(metavar="NAME", help="The conversation to go on with. Default: a new one.")
]
Continue = Annotated[bool, typer.Option("--continue", "-c", help="Go on with the latest conversation in this folder.")]
Model = Annotated[str | None, typer.Option(metavar="[PROVIDER:]NAME", help="In place of the configured model.")]
Agent = Annotated[str | None, typer.Option(metavar="NAME", help="A profile of config.toml.")]
User = Annotated[str | None, typer.Option("--user", metavar="NAME", help="The user to act for.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Of the input, such as cp1251. Default: UTF-8.")]
Targets = Annotated[list[str] | None, typer.Option(metavar="TARGET", help="Such as telegram:42. Repeatable.")]
MaxSteps = Annotated[int | None, typer.Option(min=1, metavar="N", help="The limit of steps in a turn.")]


def how_many(limit: int | None, as_json: bool) -> int:
    return min(limit or (_LARGEST if as_json else _TABLE_ROWS), _LARGEST)


def say_list(records: Sequence[T], header: Sequence[str], row: Callable[[T], Sequence[object]], as_json: bool) -> None:
    if as_json:
        output.say_json(records)
    elif records:
        output.say(output.table([header, *map(row, records)]))
        if len(records) == _TABLE_ROWS:
            output.note("There may be more: raise --limit.", dim=True)
    else:
        output.note("There are none.")
