import pytest
from store.story import Story


@pytest.fixture(scope="session")
def told_story(tmp_path_factory):
    return Story(tmp_path_factory.mktemp("story") / "world")


@pytest.fixture
def story(told_story):
    told_story.reset()
    yield told_story
    told_story.close()
