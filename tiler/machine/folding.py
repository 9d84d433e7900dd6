"""Stands in for a long loop by its first, second and last pass.

Between two breaks, a loop's addresses must be affine in its index. Its extremes are then at the
ends, and the passes in between write what the second does, further on.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from tiler.machine.faults import Fault
from tiler.machine.tensors import Tensor


def folded(
    count: int, breaks: Iterable[int], outputs: Iterable[Tensor]
) -> Iterator[tuple[int, int]]:
    """Yields an index to run and the number of passes that it stands for."""
    tensors = list(outputs)
    edges = sorted({0, max(count, 0), *(at for at in breaks if 0 < at < count)})
    for begin, end in pairwise(edges):
        if end - begin <= 3:
            yield from ((index, 1) for index in range(begin, end))
            continue
        yield begin, 1
        before = [len(tensor.written) for tensor in tensors]
        yield begin + 1, end - begin - 2
        between = [len(tensor.written) for tensor in tensors]
        yield end - 1, 1
        for tensor, second, last in zip(tensors, before, between, strict=True):
            _fill(tensor, tensor.written[second:last], tensor.written[last:], end - begin - 2)


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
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
