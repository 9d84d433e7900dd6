import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiler
from tests.helpers import needs_compiler
from tiler.emit.header import c_header, comment
from tiler.kernels.registry import find_kernel, kernel_names
from tiler.modelling.structs import Struct, i32, i64, u8, u32

THREE = dict.fromkeys("abc", u32)


def test_a_macro_struct_starts_and_ends_on_eight_bytes():
    assert Struct("Plain", THREE).size == 12
    inner = Struct("Inner", THREE, macro=True)
    outer = Struct("Outer", {"first": i32, "inner": inner, "last": u8}, macro=True)
    assert (inner.size, outer.offsets, outer.size) == (16, {"first": 0, "inner": 8, "last": 24}, 32)
    data = outer.pack({"first": -1, "inner": dict.fromkeys("abc", 1), "last": 2})
    assert data.hex() == "ffffffff00000000" + "01000000" * 3 + "00000000" + "0200000000000000"


def test_arrays_nest_as_in_c():
    struct = Struct("Rows", {"rows": i64[3][4]})
    assert (struct.leaves[5].path, struct.leaves[5].offset) == ("rows[1][1]", 40)


@pytest.mark.parametrize("value", [2**32, -1, 1.5])
def test_a_value_too_wide_for_its_field_is_an_error(value):
    with pytest.raises(tiler.ModelError, match=r"Plain\.b is .* uint32_t"):
        Struct("Plain", THREE).pack({"a": 0, "b": value, "c": 0})


def example(kernel):
    return tiler.solve(kernel=kernel, **find_kernel(kernel).examples[0])


@pytest.mark.parametrize("kernel", kernel_names())
@given(data=st.data())
def test_any_damage_to_the_bytes_gets_a_verdict(kernel, data):
    tiling = example(kernel)
    damaged = bytearray(tiling.data)
    for _ in range(data.draw(st.integers(1, 3))):
        leaf = data.draw(st.sampled_from(tiling.struct.leaves))
        size = leaf.type.size
        damaged[leaf.offset : leaf.offset + size] = data.draw(
            st.binary(min_size=size, max_size=size)
        )
    verdict = tiler.check(tiling.to_dict() | {"data": damaged.hex()}, "bounds")
    assert verdict.ok or verdict.faults[0].detail


@needs_compiler
@pytest.mark.parametrize(("compiler", "standard"), [("gcc", "c11"), ("g++", "c++17")])
def test_the_header_holds_the_same_bytes(compiler, standard, tmp_path):
    for kernel in ("dequantize", "cumsum"):
        tiling = example(kernel)
        source = tmp_path / ("main.c" if compiler == "gcc" else "main.cpp")
        source.write_text(
            f"typedef struct {{ int own; }} {tiling.struct.name};\n"  # the kernel's own
            f"{c_header(tiling)}#include <stdio.h>\nint main(void) {{\n"
            f"fwrite(&{kernel}_tiling, sizeof {kernel}_tiling, 1, stdout);\n"
            f'printf("%u", {kernel.upper()}_BLOCK_DIM); return 0; }}\n'
        )
        flags = [f"-std={standard}", "-Wall", "-Wextra", "-Werror", "-pedantic"]
        subprocess.run([compiler, *flags, source, "-o", tmp_path / "main"], check=True)
        printed = subprocess.check_output([tmp_path / "main"])
        assert printed == tiling.data + str(tiling.block_dim).encode()


def test_text_cannot_leave_a_comment():
    text = comment("*/ evil(); /* \n#error \\\n")
    assert text.count("*/") == text.count("/*") == 1
    assert comment("x * x") == "/* x * x */"
    assert "\n" not in text
