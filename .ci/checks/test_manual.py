"""Runs the snippets of the manual's slow pages."""

import pytest

from tests.test_docs import SLOW_PAGES, run_snippets


@pytest.mark.parametrize("page", SLOW_PAGES, ids=lambda page: page.stem)
def test_every_snippet_runs(page, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("TILER_CACHE", str(tmp_path_factory.getbasetemp() / "builds"))
    run_snippets(page, tmp_path, monkeypatch)
