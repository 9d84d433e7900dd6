import ctypes
import shutil

import pytest

from tiler.io.compiler import BuildError, precompiled_header, shared_library

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
SOURCE = '#include "answer.h"\nextern "C" int answer() { return ANSWER; }\n'


@needs_compiler
def test_a_build_is_kept_until_a_header_changes(tmp_path):
    folder = tmp_path / "a $ folder #1"
    folder.mkdir()
    built = []
    for value in (1, 2, 1):
        (folder / "answer.h").write_text(f"#define ANSWER {value}\n")
        built.append(shared_library(SOURCE, [f"-I{folder}"]))
        assert ctypes.CDLL(built[-1]).answer() == value
    assert built[0] == built[2] != built[1]


@needs_compiler
def test_a_precompiled_header_comes_first():
    flags = precompiled_header("constexpr int ANSWER = 7;\n")
    library = shared_library('extern "C" int answer() { return ANSWER; }', flags)
    assert ctypes.CDLL(library).answer() == 7


@needs_compiler
def test_an_error_names_its_line():
    with pytest.raises(BuildError, match=r"unit.cpp:2:\d+: error: 'b' was not declared"):
        shared_library("int a;\nint c = b;\n")


def test_a_missing_compiler_says_how_to_get_one(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(BuildError, match="apt install g"):
        shared_library("")
