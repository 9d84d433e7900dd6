"""Turns a log into a few programs: one for each class of cores that work alike, loops folded."""

from collections import Counter, defaultdict
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from cost_models.rates import SCALAR_CACHE_BYTES, SCALAR_LINE_BYTES
from cost_models.socs import LINE_BYTES
from tiler.machine.instruction import Instruction
from tiler.source.recording.folding import Folder
from tiler.source.recording.log import Log
from tiler.source.recording.runtime import NONE
from tiler.source.recording.steps import Buffer, Issued, Loop, Program, ScalarRun, Step, Touch
from tiler.source.recording.stream import Stream


def stream_of(log: Log) -> Stream:
    # Records that differ only in a scalar operand are one symbol, so that their loop folds.
    firsts: dict[Hashable, int] = {}
    symbols = [firsts.setdefault((r.work, r.place), n) for n, r in enumerate(log.records)]
    sequence = np.array(symbols, np.int32)[log.ids]
    classes = defaultdict(list)
    for core, turns in log.by_core.items():
        classes[b"".join([sequence[turn].data for turn in turns])].append(core)

    table = _Table(log, symbols)
    merged = [table.merge_scalars(np.frombuffer(key, np.int32)) for key in classes]
    folder = Folder(len(table.steps))
    folded = [folder.fold(numbers) for numbers in merged]
    for times, body in folder.repeats:
        table.steps.append(Loop(times, table.steps_of(body)))
    programs = [
        Program(tuple(cores), table.buffers_of(numbers), table.steps_of(top))
        for cores, numbers, top in zip(classes.values(), merged, folded, strict=True)
    ]
    *sizes, tiling_bytes = (tensor.bytes for tensor in log.tensors)
    return Stream(len(log.by_core), sum(sizes), programs, log.code_lines, tiling_bytes)


class _Table:
    """The step that each symbol stands for. The first symbols are the numbers of records."""

    def __init__(self, log: Log, symbols: list[int]) -> None:
        self.steps: list[Step | Touch | Buffer | None] = [
            Issued(r.step) if isinstance(r.step, Instruction) else r.step for r in log.records
        ]
        self._is_touch = np.array([isinstance(step, Touch) for step in self.steps], bool)
        self._misses = np.zeros(len(self.steps))  # of one access, on average
        self._runs: dict[tuple[bytes, int, int], int] = {}
        self._describe_global_memory(log, symbols)

    def _describe_global_memory(self, log: Log, symbols: list[int]) -> None:
        """Addresses are averaged over the launch. Else no two cores or passes would be alike."""
        groups, loaded = defaultdict(list), Counter[int | None]()
        for number, positions in log.addressed:
            if log.records[number].tensor not in (None, NONE):
                groups[symbols[number]].append(log.offsets[positions])
        offsets_of = {symbol: np.concatenate(parts) for symbol, parts in groups.items()}
        for symbol, offsets in offsets_of.items():
            step, _, _, index, *_ = log.records[symbol]
            if isinstance(step, Instruction) and step.pipe == "mte2" and step.in_global:
                moved = step.work.elements * getattr(step.work, "itemsize", 1)
                loaded[index] += moved * len(offsets)
        for symbol, offsets in offsets_of.items():
            step, _, _, index, *_ = log.records[symbol]
            tensor = log.tensors[index or 0]
            if isinstance(step, Instruction):
                aligned = np.count_nonzero(offsets % LINE_BYTES == 0) / len(offsets)
                repeated = max(1 - tensor.bytes / max(loaded[index], 1), 0)
                self.steps[symbol] = Issued(step, tensor.name, aligned, repeated)
                continue
            misses = 1 + int(np.count_nonzero(np.diff(offsets // SCALAR_LINE_BYTES)))
            if tensor.bytes <= SCALAR_CACHE_BYTES:
                misses = min(misses, len(log.by_core) * -(-tensor.bytes // SCALAR_LINE_BYTES))
            self._misses[symbol] = misses / len(offsets)

    def merge_scalars(self, numbers: NDArray[np.int32]) -> NDArray[np.int32]:
        """Makes each run of scalar accesses one symbol, whatever their order inside it."""
        is_touch = self._is_touch[numbers]
        if not is_touch.any():
            return numbers
        edges = np.flatnonzero(np.diff(is_touch, prepend=False, append=False))
        merged, kept = numbers.copy(), ~is_touch
        known: dict[bytes, int] = {}
        for start, stop in edges.reshape(-1, 2).tolist():
            run = numbers[start:stop]
            if (symbol := known.get(key := run.tobytes())) is None:
                symbol = known[key] = self._scalar_run(run)
            merged[start] = symbol
        kept[edges[::2]] = True
        return merged.compress(kept)

    def _scalar_run(self, run: NDArray[np.int32]) -> int:
        kinds, misses = np.flatnonzero(np.bincount(run)), round(self._misses[run].sum())
        key = kinds.tobytes(), len(run), misses
        if key not in self._runs:
            self._runs[key] = len(self.steps)
            touches = tuple([s for n in kinds if isinstance(s := self.steps[n], Touch)])
            self.steps.append(ScalarRun(touches, len(run), misses))
        return self._runs[key]

    def steps_of(self, numbers: tuple[int, ...]) -> tuple[Step, ...]:
        steps = map(self.steps.__getitem__, numbers)
        return tuple([step for step in steps if step and not isinstance(step, Buffer | Touch)])

    def buffers_of(self, numbers: NDArray[np.int32]) -> tuple[Buffer, ...]:
        used = map(self.steps.__getitem__, np.flatnonzero(np.bincount(numbers)).tolist())
        return tuple([step for step in used if isinstance(step, Buffer)])
