"""What a blob belongs to. The SQL suits a store, and the plain connections that backups and copies use."""

from collections.abc import Sequence

IS_KEPT = "EXISTS (SELECT 1 FROM blob_references WHERE blob = blobs.name AND hold IS NULL)"
USES = """SELECT coalesce('the file ' || file, 'turn ' || turns.id) FROM blob_references
          LEFT JOIN turns ON turns.n = turn WHERE blob = $name AND hold IS NULL ORDER BY blob_references.n"""
_MOST_SHOWN = 3


def described(uses: Sequence[str]) -> str:
    """Puts the result of USES into a phrase, which is empty if nothing keeps the blob."""
    more = len(uses[_MOST_SHOWN:])
    return ", ".join(uses[:_MOST_SHOWN]) + (f" and {more:,} more" if more else "")
