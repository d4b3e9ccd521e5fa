import os
from pathlib import Path

import pytest

from host_tests.fixture.builder import fixture_image
from ralph_hil.bench.image import load_image


@pytest.fixture(scope="session")
def hil_image(pytestconfig):
    """As the plugin's, but built outside the checkout."""
    named = pytestconfig.getoption("hil_image") or os.environ.get("RALPH_IMAGE")
    return load_image(Path(named) if named else fixture_image())
