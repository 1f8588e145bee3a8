import pytest

from controltower_worker.agent import backoff
from tests.agent.rig import Rig


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.delenv("CONTROLTOWER_PROVIDER", raising=False)
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
    monkeypatch.setattr(backoff, "FIRST_WAIT", 0.001)
    return Rig(tmp_path, monkeypatch)
