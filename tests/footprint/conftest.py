from contextlib import closing

import pytest

from tests.footprint.support import Repo


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    with closing(Repo(tmp_path_factory.mktemp("repo"))) as opened:
        yield opened
