import os
from pathlib import Path

import numpy as np
import pytest

import wardround  # noqa: F401  Switches off Flower's and Ray's calls out before a test imports either.


@pytest.fixture
def noiseless(monkeypatch):
    """Sites add no noise, so that a result can be held to an exact reference."""
    monkeypatch.setattr(
        "wardround.client.privacy.noise._layers", lambda lasting, _: np.zeros(len(lasting) // 8)
    )


@pytest.fixture(scope="session")
def data():
    """The folder of public clinical data that docs/data.md describes."""
    if not os.environ.get("WARDROUND_DATA"):
        pytest.skip("WARDROUND_DATA is not set")
    return Path(os.environ["WARDROUND_DATA"])
