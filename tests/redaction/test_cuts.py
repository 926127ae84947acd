"""The real tools cut their output before it is masked."""

import pytest

from tests.redaction.samples import noise
from tests.tools.conftest import bench, make_bench  # noqa: F401
from turnkeeper.redaction.scanner import MASK, Scanner

SECRET = noise(997)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("terminal", {"command": "cat keys"}),
        ("read_file", {"path": "keys"}),
        *(("search_files", {"pattern": SECRET[at : at + 4]}) for at in (0, 500, 990)),
    ],
)
async def test_no_piece_of_a_secret_shows_beside_a_cut(bench, tool, arguments):  # noqa: F811
    bench.file("keys", f"{SECRET} " * 200)
    text = await bench.text(tool, **arguments)
    assert "…" in text
    masked = Scanner([SECRET]).mask_configured(text)
    assert MASK in masked
    assert [at for at in range(len(SECRET) - 5) if SECRET[at : at + 6] in masked] == []
