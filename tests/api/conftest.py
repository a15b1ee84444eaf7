import pytest

from rlexp.core import live


@pytest.fixture
def new_session():
    """Call it to forget the objects that earlier calls were given, as a new process would."""
    return live._BY_FOLDER.clear
