import pytest

from turnkeeper.store import api_keys


@pytest.fixture(autouse=True)
def short_lease(monkeypatch):
    """Revoking a key waits out a lease. A test with a gateway in another process must undo this."""
    monkeypatch.setattr(api_keys, "LEASE_SECONDS", 0.05)
