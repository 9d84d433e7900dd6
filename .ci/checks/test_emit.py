import pytest

from tests.emitted import PATTERNS, WITH_SLACK, compare_with_the_library, compare_within_slack


@pytest.mark.parametrize("half", [0, 1])
def test_ten_thousand_sizes_give_the_librarys_bytes(half, tmp_path):
    compare_with_the_library(list(PATTERNS)[half::2], 10_000, tmp_path)


@pytest.mark.parametrize("name", WITH_SLACK)
def test_searches_with_slack_are_right_and_nearly_as_good(name, tmp_path):
    compare_within_slack(name, 300, tmp_path)
