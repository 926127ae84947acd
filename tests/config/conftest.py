import os

import pytest

from turnkeeper.app.wiring import load_home


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load a home with these files, in an environment of exactly these variables."""

    def load(config=None, dotenv=None, **environment):
        for name, content in {"config.toml": config, ".env": dotenv}.items():
            if content is not None:
                (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        with monkeypatch.context() as patch:
            for name in list(os.environ):
                patch.delenv(name)
            for name, value in environment.items():
                patch.setenv(name, value)
            return load_home(tmp_path)

    return load
