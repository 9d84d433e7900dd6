"""A kernel's time, cores, share of the roofline and limiting pipe against size, as inline SVG."""

import io
import re
from collections import defaultdict
from collections.abc import Sequence
from math import prod
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullFormatter

from tiler.kernels.registry import find_kernel
from tiler.sweep.formats import Outcome

_MARKERS = "os^Dv"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def size_of(outcome: Outcome) -> int:
    """The elements of the largest shape in the request, which for expandv is the output's."""
    request = outcome.request
    attrs = find_kernel(request["kernel"]).attrs
    shapes = [v for name, v in request.get("attrs", {}).items() if attrs[name].kind == "shape"]
    size: int = max(map(prod, [request["shape"], *shapes]))
    return size


def charts(kernel: str, rows: Sequence[Outcome]) -> str:
    series: defaultdict[str, list[Outcome]] = defaultdict(list)
    for row in rows:
        series[f"{row.request['soc']} {row.request['dtype']}"].append(row)
    pipes = sorted({row.bound_by for row in rows})
    with matplotlib.rc_context({**_STYLE, "svg.hashsalt": kernel}):
        figure = Figure(figsize=(11, 6.5), layout="constrained")
        time, cores, share, pipe = panels = figure.subplots(2, 2, sharex=True).flatten()
        for index, (name, points) in enumerate(sorted(series.items())):
            sizes = list(map(size_of, points))
            look = {"color": f"C{index}", "marker": _MARKERS[index % len(_MARKERS)]}
            look |= {"linestyle": "none"}
            dots = {**look, "alpha": 0.7, "markersize": 5 if len(rows) < 200 else 3}
            shift = 0.5 * (
                (index + 0.5) / len(series) - 0.5
            )  # so that series do not hide each other
            time.plot(sizes, [p.predicted_us for p in points], label=name, **dots)
            cores.plot(sizes, [p.block_dim for p in points], **dots)
            share.plot(sizes, [100 * p.floor_us / p.predicted_us for p in points], **dots)
            pipe.plot(sizes, [pipes.index(p.bound_by) + shift for p in points], **dots)
        time.set(title="Predicted time (us)", xscale="log", yscale="log")
        plain = FuncFormatter(lambda value, _: f"{value:,g}")
        time.yaxis.set_major_formatter(plain)
        least, most = time.get_ylim()
        # Less than a decade may hold no major tick.
        time.yaxis.set_minor_formatter(plain if most < 10 * least else NullFormatter())
        cores.set(title="Cores used (block_dim)", ylim=(0, 1.08 * max(r.block_dim for r in rows)))
        cores.yaxis.set_major_locator(MaxNLocator(integer=True))
        share.set(title="Share of the roofline (%)", ylim=(-3, 103))
        pipe.set(title="Limiting pipe", ylim=(-0.5, len(pipes) - 0.5))
        pipe.set_yticks(range(len(pipes)), pipes)
        least, most = pipe.get_xlim()
        pipe.xaxis.set_major_formatter(EngFormatter(sep=""))
        pipe.xaxis.set_minor_formatter(
            EngFormatter(sep="") if most < 10 * least else NullFormatter()
        )
        for panel in panels:
            panel.grid(color="#e4e7eb")
        for panel in (share, pipe):
            panel.set_xlabel("size: the product of the request's largest shape")
        figure.legend(loc="outside upper center", ncols=4, frameon=False)
        svg = io.StringIO()
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    # Inside HTML, the XML prologue and namespaces are not needed.
    return re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg.getvalue()[svg.getvalue().index("<svg") :])
