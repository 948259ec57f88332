import pytest
from features.migration.old_home import OldHome


@pytest.fixture
def old(tmp_path):
    home = OldHome(tmp_path / "user")
    yield home
    home.close()
