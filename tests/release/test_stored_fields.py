"""The JSON that stores hold. Classes and attributes may be renamed, but a line of stored_fields.txt never leaves."""

import enum
from pathlib import Path

from msgspec import inspect as schema

from turnkeeper.app.wiring import feature_rows
from turnkeeper.store.feature_rows import documents
from turnkeeper.store.remote_turns import RemoteStop

COLUMNS = documents(feature_rows()) | {"deliveries.body": RemoteStop}  # The text of a stop's delivery is JSON in turn.


def paths(kind, path, above=()):
    """Every tag, key and fixed value that a document of this type can hold."""
    match kind:
        case schema.StructType() if kind.cls not in above:
            path += f"[{kind.tag_field}={kind.tag}]" if kind.tag else ""
            yield path
            for field in kind.fields:
                yield from paths(field.type, f"{path}.{field.encode_name}", (*above, kind.cls))
        case schema.UnionType():
            for one in kind.types:
                yield from paths(one, path, above)
        case schema.CollectionType():
            yield from paths(kind.item_type, path, above)
        case schema.EnumType() | schema.LiteralType():
            values = kind.cls if isinstance(kind, schema.EnumType) else kind.values
            yield from (f"{path}={one.value if isinstance(one, enum.Enum) else one}" for one in values)
        case _:
            yield path


def test_the_stored_tags_and_fields_are_those_that_are_pinned(tmp_path):
    found = {path for column, kind in COLUMNS.items() for path in paths(schema.type_info(kind), column)}
    (tmp_path / "stored_fields.txt").write_text("\n".join(sorted(found)) + "\n")
    pinned = set(Path(__file__).with_name("stored_fields.txt").read_text().splitlines())
    assert pinned - found == set(), "Stores hold these, and must still open. Keep the stored name with `field(name=)`."
    assert found - pinned == set(), f"New stored names. If they are meant, copy {tmp_path / 'stored_fields.txt'}."
