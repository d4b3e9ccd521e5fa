import os

import pytest


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path_factory, monkeypatch):
    """No test sees the developer's state folder, RALPH_ settings or git configuration."""
    for name in [name for name in os.environ if name.startswith("RALPH_") and not name.startswith("RALPH_TEST_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("RALPH_STATE_DIR", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
