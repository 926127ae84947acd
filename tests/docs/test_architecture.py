"""The feature that docs/architecture.md shows works as it is written there."""

import re
import sys

import pytest

import turnkeeper.features
from tests.support.cues import said
from tests.support.gateway import until
from tests.support.project import ROOT
from turnkeeper.app import wiring
from turnkeeper.testing import ScriptedModel, call, fail


@pytest.fixture
def example(tmp_path, monkeypatch):
    page = (ROOT / "docs/architecture.md").read_text()
    (tmp_path / "features/failures").mkdir(parents=True)
    for name, code in re.findall(r"(?s)```python\n# (features/\S+)\n(.*?)```", page):
        (tmp_path / name).write_text(code)
    monkeypatch.setattr(turnkeeper.features, "__path__", [*turnkeeper.features.__path__, str(tmp_path / "features")])
    monkeypatch.setattr(wiring, "FEATURES", ("failures", *wiring.FEATURES))
    yield
    for name in [name for name in sys.modules if name.startswith("turnkeeper.features.failures")]:
        del sys.modules[name]


async def test_the_example_has_its_setting_tool_route_and_task(example, site, caplog):
    caplog.set_level("INFO")
    site.configure("[failures]\nlog_seconds = 0.01")
    client = await site.serve(model := ScriptedModel(fail("auth", "No."), call("count_failures"), "One failed."))
    assert [(await client.run())["status"] for _ in range(2)] == ["failed", "completed"]
    assert said(model.requests[-1])[-1] == "1"
    assert await client.get("/v1/failures") == {"failed": 1}
    assert (await client.get("/health"))["checks"]["failures"]["status"] == "ok"
    await until(lambda: "Failed turns: {'failed': 1}" in caplog.text)
