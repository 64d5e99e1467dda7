"""For the conftest.py of tests that write files and import plug-ins."""

import sys

import pytest


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Work in an empty folder, and forget the plug-ins imported from it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]
