"""Runs the user's command on one tiling, and reads the time that it leaves."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from tiler.answer import Tiling
from tiler.errors import InvalidRequest, TilerError, shown, unknown
from tiler.tuning.labels import noting_outputs
from tiler.tuning.msprof import COLUMN, read_log, task_duration

DEFAULT_TIMEOUT_S = 300.0
PLACEHOLDERS = ("tiling", "answer", "block_dim", "tiling_key", "workspace_bytes", "out")
CHOICE_PREFIX = "TILER_CHOICE_"
_PLACEHOLDER = re.compile(r"\{(" + "|".join(PLACEHOLDERS) + r")\}")
_SHELL_WORD = re.compile(r"\|\|?|&&?|<|[12&]?>>?[^\s=]*")
_TAIL_BYTES = 1 << 16
# If tiler is killed, this guard's stdin closes, and it kills the command's whole process group.
_GUARD = ("/bin/sh", "-c", "read line; kill -KILL 0")


class RunFailed(TilerError):
    """A run gave no time."""

    @classmethod
    def after(cls, seconds: float) -> "RunFailed":
        return cls(f"timed out after {seconds:g} s")

    @classmethod
    def saying(cls, reason: str, line: str) -> "RunFailed":
        """With a `line` of the run's output, if there is one."""
        return cls(f"{reason}: {line[:500]}" if line else reason)


class Command(NamedTuple):
    words: list[str]
    timeout: float

    @classmethod
    def parse(cls, text: str, timeout: float) -> "Command":
        """Splits as a shell would. Values are filled in later, so they never split or expand."""
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise InvalidRequest("runner", f"cannot be split into words: {error}".lower()) from None
        if not words or "\0" in text:
            raise InvalidRequest("runner", f"must be a command, not {shown(text)}")
        if shutil.which(words[0]) is None:
            raise InvalidRequest("runner", f"{words[0]!r} is not found or is not executable")
        for word in words:
            if _SHELL_WORD.fullmatch(word):
                raise InvalidRequest("runner", f"runs without a shell, so put {word} in a script")
            # Braces within a longer word may be code for awk or Python, and stay as they are.
            name = re.fullmatch(r"(?:-[\w-]+=)?\{(\w+)\}(?:/.*)?", word)
            if name and name[1] not in PLACEHOLDERS:
                raise unknown("runner", name[1], PLACEHOLDERS)
        return cls(words, timeout)

    def measure(self, tiling: Tiling) -> float:
        with (
            tempfile.TemporaryDirectory(prefix="tiler-", ignore_cleanup_errors=True) as scratch,
            tempfile.TemporaryFile() as stdout,
            tempfile.TemporaryFile() as stderr,
            noting_outputs(self.words),
        ):
            data, answer, out = (Path(scratch, n) for n in ("tiling.bin", "answer.json", "out"))
            data.write_bytes(tiling.data)
            answer.write_text(json.dumps(tiling.to_dict()) + "\n")
            out.mkdir(mode=0o700)
            values = {**tiling.launch._asdict(), "tiling": data, "answer": answer, "out": out}
            words = [_PLACEHOLDER.sub(lambda m: str(values[m[1]]), word) for word in self.words]
            receipt = Path(scratch, "receipt")
            environment = _environment(tiling) | {"TILER_RECEIPT": str(receipt)}
            code = _run(words, environment, self.timeout, stdout, stderr)
            time_us = _time_of(code, out, stdout, stderr)
            if not any("{tiling}" in word or "{answer}" in word for word in self.words):
                _require_receipt(tiling, receipt)
            return time_us


def _require_receipt(tiling: Tiling, receipt: Path) -> None:
    """An ordinary build of an operator ignores the choices, and would time its own tiling."""
    source = tiling.parsed.kernel.by_simulation
    lines = receipt.read_text(errors="replace").splitlines() if receipt.exists() else []
    if source and source.receipt(tiling) not in lines:
        raise RunFailed(
            "the program did not take the tiling: it must call a build of `tiler retile --tuning` "
            "with the request's shape, dtype and attrs"
        )


def _environment(tiling: Tiling) -> dict[str, str]:
    """tiler's environment, plus the request and the choices for a program that tiles by itself."""
    request = tiling.request
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(CHOICE_PREFIX)},
        **{CHOICE_PREFIX + name.upper(): str(value) for name, value in tiling.chosen},
        "TILER_KERNEL": request["kernel"],
        "TILER_SHAPE": ",".join(map(str, request["shape"])),
        "TILER_DTYPE": request["dtype"],
    }


def _time_of(code: int, out: Path, stdout: IO[bytes], stderr: IO[bytes]) -> float:
    """Raises RunFailed unless the run succeeded and left a time."""
    failure, error = read_log(stdout, stderr)
    if code:
        how = f"exit status {code}" if code > 0 else f"killed by {signal.strsignal(-code)}"
        raise RunFailed.saying(how, error or failure or _last_line(stderr) or _last_line(stdout))
    if failure:
        raise RunFailed.saying(f"msprof says {failure!r}", error)
    try:
        duration = task_duration(out)
        return _printed_time(_last_line(stdout)) if duration is None else duration
    except TilerError as no_time:
        raise RunFailed.saying(str(no_time), error) from None


def _run(
    words: list[str], env: dict[str, str], timeout: float, stdout: IO[bytes], stderr: IO[bytes]
) -> int:
    """The exit status. Output goes to files, as a child that lives on would hold a pipe open."""
    with subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0) as guard:
        process = subprocess.Popen(
            words,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            process_group=guard.pid,
        )
        try:
            return process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise RunFailed.after(timeout) from None
        finally:
            # A process left running would share the device with the next run.
            top = psutil.Process(process.pid) if process.returncode is None else None
            family = [top, *top.children(recursive=True)] if top else []
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(guard.pid, signal.SIGKILL)
            for member in family:  # some may have left the group
                with suppress(psutil.Error):
                    member.kill()
            with suppress(subprocess.TimeoutExpired):  # a process stuck in the driver cannot die
                process.wait(5)


def _last_line(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    lines = file.read(_TAIL_BYTES).decode("utf-8-sig", errors="replace").strip().splitlines()
    return lines[-1].strip() if lines else ""


def _printed_time(line: str) -> float:
    try:
        return float(re.sub(r"\s*[uµμ]s$", "", line))
    except ValueError:
        printed = f"the last line of stdout, {shown(line)}, is no number" if line else "no stdout"
        raise RunFailed(f"no time: no {COLUMN} under {{out}}, and {printed}") from None
