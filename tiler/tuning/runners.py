"""What turns a tiling into a time: the simulator, a Python callable or a command."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from threading import Thread
from typing import NamedTuple

from cost_models.simulator import simulate
from tiler.answer import Basis, Tiling
from tiler.checking import trace_of
from tiler.errors import InvalidRequest, TilerError, shown
from tiler.request import Request
from tiler.store.database import digest
from tiler.tuning.command import DEFAULT_TIMEOUT_S, Command, RunFailed
from tiler.tuning.labels import callable_label, command_label
from tiler.tuning.runs import parse_time

Measure = Callable[[Tiling], float]


class Runner(NamedTuple):
    measure: Measure
    basis: Basis
    label: str  # unless the caller names one
    timeout: float | None = None

    def outcome(self, tiling: Tiling) -> float | str:
        """The time in microseconds, or why there is none."""
        try:
            return parse_time(self.measure(tiling))
        except TilerError as error:
            return str(error)
        except Exception as error:
            return f"{type(error).__name__}: {error}"


def runner_for(runner: Measure | str | None, request: Request, timeout: float | None) -> Runner:
    if runner is None:
        if request.kernel.replay is None:
            raise InvalidRequest(
                "runner", f"is required: {request.kernel.name} has no replay to simulate"
            )
        label = "simulator-" + digest(vars(request.soc.constants))[:8]
        return Runner(simulated_time, "simulated", label)
    if isinstance(runner, str):
        command = Command.parse(runner, timeout or DEFAULT_TIMEOUT_S)
        return Runner(command.measure, "measured", command_label(command.words), command.timeout)
    if not callable(runner):
        raise InvalidRequest("runner", f"must be a command or a callable, not {shown(runner)}")
    measure = runner if timeout is None else partial(_within, timeout, runner)
    return Runner(measure, "measured", callable_label(runner), timeout)


def simulated_time(tiling: Tiling) -> float:
    return simulate(trace_of(tiling), tiling.parsed.soc).time_us


def _within(seconds: float, measure: Measure, tiling: Tiling) -> float:
    """Python cannot end a call, so one that hangs is left behind in its thread."""
    answer: Future[float] = Future()

    def call() -> None:
        try:
            answer.set_result(measure(tiling))
        except BaseException as error:
            answer.set_exception(error)

    thread = Thread(target=call, daemon=True)
    thread.start()
    thread.join(seconds)
    if not answer.done():
        raise RunFailed.after(seconds)
    return answer.result()
