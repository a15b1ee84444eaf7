import pytest


@pytest.fixture
def no_figure_files(monkeypatch):
    """Drawing is slow and has its own tests."""
    monkeypatch.setattr("rlexp.study.report.static.save_figure", lambda figure, folder: None)
