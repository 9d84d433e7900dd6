"""A simulated launch in the Chrome trace-event format, which Perfetto opens."""

from typing import Any, get_args

from cost_models.simulator import MAX_EVENTS, timeline
from cost_models.socs import Soc
from cost_models.trace import Pipe, Trace

_PIPES = get_args(Pipe)


def perfetto_trace(trace: Trace, soc: Soc, max_events: int = MAX_EVENTS) -> dict[str, Any]:
    """Cores that work alike are a process and their pipes its threads. Write it out as JSON."""
    names: dict[tuple[int, int], dict[str, Any]] = {}
    slices = []
    for event in timeline(trace, soc, max_events):
        # Perfetto takes id 0 for the idle task, and a thread's id as unique among all processes.
        pid = (event.core + 1) * (len(_PIPES) + 1)
        tid = pid + 1 + _PIPES.index(event.pipe)
        last = event.core + event.cores - 1
        cores = f"cores {event.core} to {last}" if event.cores > 1 else f"core {last}"
        for kind, thread, name in (("process_name", pid, cores), ("thread_name", tid, event.pipe)):
            label = {"ph": "M", "name": kind, "pid": pid, "tid": thread, "args": {"name": name}}
            names[pid, thread] = label
        # Perfetto counts whole nanoseconds, and drops a slice that overlaps the one before it.
        start, end = round(event.start_us, 3), round(event.start_us + event.duration_us, 3)
        span = {"ts": start, "dur": round(end - start, 3)}
        name = event.op if event.busy is None else f"{event.op}, busy for {event.busy:.0%}"
        slices.append({"ph": "X", "name": name, "pid": pid, "tid": tid, **span})
    return {
        "traceEvents": [*names.values(), *slices],
        "displayTimeUnit": "ns",
        "otherData": {"soc": soc.name, "times": "simulated"},
    }
