"""Runs every sh and python block of the manual, page by page, and follows its links.

The snippets of pages that take seconds run in .ci/checks/test_manual.py.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


_SLOW = {"tuning", "calibration", "audit", "retile", "op-host", "dynamic-shapes", "sweep"}
QUICK_PAGES = [page for page in PAGES if blocks(page) and page.stem not in _SLOW]
SLOW_PAGES = [page for page in PAGES if blocks(page) and page not in QUICK_PAGES]


def run_snippets(page, tmp_path, monkeypatch):
    if "g++ " in page.read_text() and not shutil.which("g++"):
        pytest.skip("needs g++")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    namespace = {"__name__": "manual"}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
        else:
            done = subprocess.run(["bash", "-euo", "pipefail", "-c", code], capture_output=True)
            assert done.returncode == 0, (code, done.stderr.decode())


@pytest.mark.parametrize("page", QUICK_PAGES, ids=lambda page: page.stem)
def test_every_snippet_runs(page, tmp_path, monkeypatch):
    run_snippets(page, tmp_path, monkeypatch)


@each_page
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if str(page.relative_to(ROOT)) not in readme] == []
