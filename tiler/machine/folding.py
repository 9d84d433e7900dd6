"""Stands in for a long loop by its first, second and last pass.

Between two breaks, a loop's addresses must be affine in its index. Its extremes are then at the
ends, and the passes in between write what the second does, further on.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from tiler.machine.faults import Fault
from tiler.machine.tensors import Tensor

_VISITED = 3
_EVERY_PASS = [tuple([(index, 1) for index in range(count)]) for count in range(_VISITED + 1)]


def folded(
    count: int, breaks: Iterable[int], tensors: Sequence[Tensor]
) -> Iterable[tuple[int, int]]:
    """Each index to run, and the number of passes that it stands for."""
    return _EVERY_PASS[max(count, 0)] if count <= _VISITED else _long(count, breaks, tensors)


def _long(
    count: int, breaks: Iterable[int], tensors: Sequence[Tensor]
) -> Iterator[tuple[int, int]]:
    tensors = list(tensors)
    edges = sorted({0, count, *[at for at in breaks if 0 < at < count]}) if breaks else (0, count)
    for begin, end in pairwise(edges):
        if end - begin <= _VISITED:
            for index in range(begin, end):
                yield index, 1
            continue
        yield begin, 1
        before = [len(tensor.written) for tensor in tensors]
        yield begin + 1, end - begin - 2
        between = [len(tensor.written) for tensor in tensors]
        yield end - 1, 1
        for tensor, second, last in zip(tensors, before, between, strict=True):
            _fill(tensor, tensor.written[second:last], tensor.written[last:], end - begin - 2)


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    if len(spans) < 2:
        return spans
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(stop, joined[-1][1])
        else:
            joined.append((start, stop))
    return joined


def _fill(
    tensor: Tensor, second: list[tuple[int, int]], last: list[tuple[int, int]], passes: int
) -> None:
    for (start, stop), (last_start, _) in zip(_joined(second), _joined(last), strict=False):
        stride = (last_start - start) // passes
        if abs(stride) > stop - start and tensor.must_be_covered:
            raise Fault(
                "output_unwritten",
                f"each pass writes {stop - start} elements of {tensor.name} and moves on by "
                f"{stride}, so {abs(stride) - (stop - start)} are left out from element {stop}",
            )
        reach = stride * (passes - 1)
        tensor.written.append((start + min(reach, 0), stop + max(reach, 0)))
