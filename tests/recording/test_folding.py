import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tiler.source.recording.folding import Folder

FIRST_FREE = 0xD7FE  # so that the repeats' symbols run into Unicode's surrogates
nested = st.recursive(
    st.lists(st.integers(0, 5), min_size=1, max_size=6),
    lambda inner: st.lists(st.tuples(inner, st.integers(1, 9)), min_size=1, max_size=3).map(
        lambda loops: [number for body, times in loops for number in body * times]
    ),
    max_leaves=5,
)


def unfolded(folder, symbols):
    for symbol in symbols:
        if symbol < FIRST_FREE:
            yield symbol
        else:
            times, body = folder.repeats[symbol - FIRST_FREE]
            yield from list(unfolded(folder, body)) * times


@given(nested)
@settings(derandomize=True, max_examples=60, deadline=None)
def test_folding_loses_nothing(numbers):
    folder = Folder(FIRST_FREE)
    assert list(unfolded(folder, folder.fold(np.array(numbers, np.int32)))) == numbers


def test_nested_loops_fold_to_about_the_length_of_their_source():
    numbers = [9, *([0, *[1, 2, 3] * 50, 4, *[5] * 20, 6] * 1000), 0, *[1, 2, 3] * 7, 8]
    folder = Folder(FIRST_FREE)
    top = folder.fold(np.array(numbers, np.int32))
    assert list(unfolded(folder, top)) == numbers
    assert len(top) + sum(len(body) for _, body in folder.repeats) < 30
