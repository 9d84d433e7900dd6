"""A header that looks up answers that were solved or tuned before, for any kernel."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tiler.checking import Submission, parse_answer, trace_of
from tiler.emit.frame import header
from tiler.emit.pattern import Pattern, shapes_of
from tiler.errors import InvalidRequest, TilerError
from tiler.modelling.structs import Struct
from tiler.request import Request, as_mapping
from tiler.solver.scoring import plan_of


class _Row(NamedTuple):
    submission: Submission
    schedule_mode: int
    ub_bytes: int
    measured: bool
    struct: Struct | None
    notes: list[str]


_LOOK_UP = """\
    }};
    size_t low = 0, high = sizeof rows / sizeof rows[0];
    while (low < high) {{
        const size_t middle = (low + high) / 2;
        const Row& row = rows[middle];
        size_t same = 0;
        while (same != {dims} && row.dims[same] == dims[same]) ++same;
        if (same == {dims}) {{
            *launch = row.launch;
            *ub_bytes = row.ub_bytes;
            std::memcpy(data, row.data, sizeof *data);
            return true;
        }}
        if (row.dims[same] < dims[same]) low = middle + 1;
        else high = middle;
    }}
    return false;"""


def emit_table(answers: Iterable[Any], name: str, request: Mapping[str, Any] | None = None) -> str:
    """Each answer is checked; refusals are left out.

    `request`, with names for its dynamic dimensions, picks the answers that match it. Without
    it, all must differ in their sizes only, and `dims` holds every dimension of every shape.
    The answers that are taken must have the same limits on cores and UB.
    """
    return table_of(answers, name, request)[2]


def table_of(
    answers: Iterable[Any], name: str, request: Mapping[str, Any] | None
) -> tuple[Pattern, Struct, str]:
    """The requests that the answers are for, their struct, and `emit_table`'s header."""
    pattern = None if request is None else Pattern.parse(request)
    if pattern and pattern.numbers:
        raise InvalidRequest(pattern.numbers[0][0], "must be a number, since a table goes by shape")
    rows: dict[tuple[int, ...], _Row] = {}
    first: Request | None = None
    for number, answer in enumerate(answers, 1):
        try:
            if isinstance(answer, TilerError):
                raise answer
            if isinstance(answer, Mapping) and "data" not in answer and answer.keys() & _REFUSALS:
                continue
            submission = parse_answer(answer)
            pattern = pattern or _every_dimension(submission.request)
            sizes = pattern.match(submission.request)
            if sizes is None and request is None:
                raise InvalidRequest("request", _MIXED)
            if sizes is not None and (request is None or _is_picked(submission.request, pattern)):
                first = first or submission.request
                if _limits(submission.request) != _limits(first):
                    raise InvalidRequest("request", _MIXED_LIMITS)
                row = _row(answer, submission)
                if sizes not in rows or row.measured > rows[sizes].measured:
                    rows[sizes] = row
        except TilerError as error:
            raise InvalidRequest("table", f"answer {number}: {error}") from None
    structs = {row.struct for row in rows.values()}
    if len(structs) > 1:
        raise InvalidRequest(
            "table", "its answers have different structs; sweep with one key pinned"
        )
    if pattern is None or first is None or (struct := structs.pop()) is None:
        raise InvalidRequest("table", "holds no answer" + (" that matches" if request else ""))
    pattern = pattern._replace(request=first._replace(pin=()))  # for the header's first line
    dims = len(pattern.names)
    body = [
        f"    struct Row {{ int64_t dims[{max(dims, 1)}]; TilerLaunch launch; uint64_t ub_bytes;",
        "                 const char* data; };",
        "    static const Row rows[] = {",
        *(_row_text(sizes, rows[sizes]) for sizes in sorted(rows)),
        _LOOK_UP.format(dims=dims),
    ]
    noted = {note: sizes for sizes, row in rows.items() for note in row.notes}
    notes = [f"For {list(sizes)} and perhaps others: {note}" for note, sizes in noted.items()]
    return pattern, struct, header(name, pattern, struct, body, notes)


_REFUSALS = {"error", "skipped"}
_MIXED = (
    "differs from the first in more than its sizes; pick some with KERNEL, --soc, --dtype, "
    "--attr and a --shape such as B,4096"
)
_MIXED_LIMITS = (
    "has other limits on cores or UB than the first; pick those of one kind with a request that "
    "has --max-cores and --max-ub-bytes"
)


def _limits(request: Request) -> tuple[int, int]:
    soc = request.usable_soc()
    return request.kernel.most_blocks(soc), soc.ub_bytes


def _is_picked(request: Request, pattern: Pattern) -> bool:
    """Whether it has each limit that the pattern states."""
    stated = pattern.request.max_cores, pattern.request.max_ub_bytes
    pairs = zip(stated, _limits(request), _limits(pattern.request), strict=True)
    return all(limit is None or has == wanted for limit, has, wanted in pairs)


def _every_dimension(request: Request) -> Pattern:
    shapes = shapes_of(request).items()
    return Pattern(request, {key: tuple(f"{key}[{i}]" for i in range(len(s))) for key, s in shapes})


def _row(answer: Any, submission: Submission) -> _Row:
    request, launch, mode = submission
    if mode is None or request.kernel.replay is None:
        mode = plan_of(answer).schedule_mode
    ub_bytes = request.usable_soc().ub_bytes
    if request.kernel.replay is not None:
        buffers = [b for core in trace_of(answer).cores for b in core.buffers if b.memory == "UB"]
        ub_bytes = max((b.offset + b.size * b.depth for b in buffers), default=0)
    keys = answer if isinstance(answer, Mapping) else answer.to_dict()
    measured = as_mapping(keys.get("tuned") or {}, "tuned").get("basis") == "measured"
    notes = keys.get("notes")
    struct = request.kernel.struct_for(request.problem(), launch.tiling_key)
    return _Row(
        submission,
        mode,
        ub_bytes,
        measured,
        struct,
        [str(note) for note in notes] if isinstance(notes, list) else [],
    )


def _row_text(sizes: tuple[int, ...], row: _Row) -> str:
    block_dim, key, workspace, data = row.submission.launch
    escaped = "".join(f"\\{byte:o}" for byte in data)
    return (
        f"        {{{{{', '.join(map(str, sizes))}}}, "
        f'{{{block_dim}, {row.schedule_mode}, {key}, {workspace}}}, {row.ub_bytes}, "{escaped}"}},'
    )
