"""
The tutorial of release 0.2, whose programs must keep working.

Its files are as they were published. Only this one and test_clients.py are new.
"""

from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def in_the_tutorials_folder(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)
