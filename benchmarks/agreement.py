"""Compares the analytical model with the simulator, for every kernel that has a replay.

python -m benchmarks.agreement [--recorded FOLDER] [--kernel NAME]... [--requests N] [--seed N]

It exits 1 where the two differ by over 15%, or the model's winner is over 5% behind the best
candidate in the simulator. The limit is 10% where stft's hedge knowingly gives up over 5%.
"""

import argparse
import json
import random
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

import tiler
from benchmarks.versus_vendor import like_for_like
from cost_models.simulator import simulate
from cost_models.socs import SOCS
from tiler.checking import Answer, trace_of
from tiler.kernels.kernel import Kernel
from tiler.kernels.registry import find_kernel, kernel_names
from tiler.request import Request, parse_request
from tiler.solver import candidates, solve_request

MAX_GAP = 0.15
MAX_REGRET = 0.05
# `hedges.free_rows` pays up to 7% for a tiling that is 17% faster if copies to L1 cost otherwise.
_HEDGED_REGRET = {"stft": 0.1}
# Places in the model's ranking that are simulated: its best, and ever fewer of the rest.
_RANKS = (*range(6), *(round(6 * 1.35**step) for step in range(14)))


class Comparison(NamedTuple):
    request: Request
    gap: float  # the model's time over the simulator's, less 1, for the tiling where it is widest
    regret: float  # in the simulator: the winner's time over the best tiling's, less 1
    foreseen: float  # the same by the model's predicted times, so what its hedges gave up
    widest: str
    winner: str
    best: str

    @property
    def agrees(self) -> bool:
        most_regret = MAX_REGRET
        if self.foreseen > MAX_REGRET:
            most_regret = _HEDGED_REGRET.get(self.request.kernel.name, MAX_REGRET)
        return abs(self.gap) <= MAX_GAP and self.regret <= most_regret


def compare(request: Request, recorded: Answer | None = None) -> Comparison:
    """Simulates the winner, other candidates and, if it is a right one, a `recorded` answer."""
    ranked = candidates(request, _RANKS[-1] + 1)
    ours = [solve_request(request), *(ranked[rank] for rank in _RANKS if rank < len(ranked))]
    answers: dict[str, Answer] = {str(tiling.choices): tiling for tiling in ours}
    if recorded and tiler.check(recorded, "bounds").ok:
        answers["the recorded answer"] = recorded
    times = {name: simulate(trace_of(a), request.soc).time_us for name, a in answers.items()}
    gaps = {name: tiler.estimate(a).time_us / times[name] - 1 for name, a in answers.items()}
    winner, best = next(iter(times)), min(times, key=times.__getitem__)
    widest = max(gaps, key=lambda name: abs(gaps[name]))
    slower = times[winner] / times[best]
    foreseen = slower * (1 + gaps[winner]) / (1 + gaps[best]) - 1
    return Comparison(request, gaps[widest], slower - 1, foreseen, widest, winner, best)


def resized(
    kernel: Kernel[Any], models: Sequence[Mapping[str, Any]], rng: random.Random
) -> Iterator[dict[str, Any]]:
    """Random requests after `models`. Sizes that were equal stay so, to keep shapes compatible."""
    chips = [soc.name for soc in SOCS.values() if soc.family in kernel.families]
    sizes: dict[int, int] = {}

    def resize(value: Any, in_shape: bool = False) -> Any:
        if isinstance(value, Mapping):
            return {key: resize(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [resize(item, True) for item in value]
        if not in_shape or type(value) is not int or value <= 1:
            return value
        size = max(round(value * 2 ** rng.uniform(-4, 3)), 2)
        return sizes.setdefault(value, size if rng.random() < 0.5 else -(-size // 16) * 16)

    while True:
        sizes.clear()
        yield resize(rng.choice(models)) | {"kernel": kernel.name, "soc": rng.choice(chips)}


def _comparisons(lines: Iterable[Mapping[str, Any]]) -> Iterator[Comparison]:
    """Skips the requests that have no tiling."""
    for line in lines:
        try:
            keys = like_for_like(dict(line)) if "data" in line else line["request"]
            request = solve_request(parse_request(keys)).parsed
        except (tiler.InvalidRequest, tiler.Infeasible):
            continue
        yield compare(request, line if "data" in line else None)


def _report(title: str, comparisons: Sequence[Comparison]) -> bool:
    gaps, regrets = [abs(c.gap) for c in comparisons], [c.regret for c in comparisons]
    apart = sorted((c for c in comparisons if not c.agrees), key=lambda c: -abs(c.gap) - c.regret)
    print(
        f"{title:26}{len(comparisons):4} requests; widest gap: median {median(gaps):.1%}, worst "
        f"{max(gaps):.1%}; winner behind: mean {mean(regrets):.2%}, worst {max(regrets):.1%}; "
        f"{len(apart)} past the limits"
    )
    for request, gap, regret, _, widest, winner, best in apart[:3]:
        print(f"  {json.dumps(request.to_dict())}")
        if abs(gap) > MAX_GAP:
            print(f"    gap of {gap:+.1%} for {widest}")
        if regret > MAX_REGRET:
            print(f"    {winner}\n    is {regret:.1%} behind {best}")
    return not apart


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Compares the cost model with the simulator.")
    parser.add_argument("--recorded", type=Path, help="folder of answers, as KERNEL.jsonl")
    parser.add_argument("--kernel", action="append", help="only this one; may be repeated")
    parser.add_argument("--requests", type=int, default=40, help="of each kind, for each kernel")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    agreed = True
    for kernel in map(find_kernel, options.kernel or kernel_names()):
        rng, recorded = random.Random(options.seed), []
        if options.recorded and (path := options.recorded / f"{kernel.name}.jsonl").exists():
            recorded = [json.loads(line) for line in path.read_text().splitlines()]
            rng.shuffle(recorded)
        requests = resized(kernel, [*kernel.examples, *(line["request"] for line in recorded)], rng)
        made_up = ({"request": request} for request in islice(requests, 50 * options.requests))
        for kind, lines in (("recorded", recorded), ("random", made_up)):
            if found := list(islice(_comparisons(lines), options.requests)):
                agreed &= _report(f"{kernel.name}, {kind}", found)
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
