import runpy
import sys

import pytest

from tests.support.project import ROOT

PRINTS = {
    "approval.py": "Refunding 19.90 euros for order 42.\nOrder 42 is refunded.\n",
    "events.py": "text.delta     It prints events.\nturn.ended     answered\n",
    "weather.py": "completed (answered): Yes. Light rain in Oslo, 9 °C.\n",
}


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(example, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TURNKEEPER_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "argv", [example.name])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out.endswith(PRINTS[example.name])
