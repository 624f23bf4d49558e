"""Fixtures for tests that download."""

import pytest

from cs336_data.cli import main
from cs336_data.core import http
from tests.server import Server


@pytest.fixture(name="server")
def loopback_server(monkeypatch):
    monkeypatch.setattr(http, "PAUSE_SECONDS", 0.0005)
    with Server() as server:
        yield server


def exit_status(*arguments):
    """Run the command in this process."""
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code
