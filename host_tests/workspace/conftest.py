import pytest

from host_tests.workspace.copies import COPIES
from host_tests.workspace.desk import FILES, Desk


@pytest.fixture(params=COPIES)
def desk(request, tmp_path):
    """The project is a subfolder, which is the harder case."""
    return Desk(COPIES[request.param](tmp_path, FILES, "product/fw"))


@pytest.fixture
def git(tmp_path):
    return Desk(COPIES["git"](tmp_path, FILES))


@pytest.fixture
def svn(tmp_path):
    return Desk(COPIES["svn"](tmp_path, FILES))
