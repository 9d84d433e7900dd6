import pytest

from tests.emitted import PATTERNS, compare_with_the_library


@pytest.mark.parametrize("half", [0, 1])
def test_ten_thousand_sizes_give_the_librarys_bytes(half, tmp_path):
    compare_with_the_library(list(PATTERNS)[half::2], 10_000, tmp_path)
