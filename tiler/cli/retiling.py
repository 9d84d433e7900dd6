"""What `tiler retile` reads besides the folder, and what it prints."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tiler.cli.findings import diagnostic, place_of
from tiler.cli.output import print_table
from tiler.cli.sources import defaults_of, rereadable
from tiler.errors import InvalidRequest, TilerError
from tiler.io.compiler import find_compiler
from tiler.kernels.kernel import Kernel
from tiler.kernels.registry import find_soc, substitute
from tiler.request import Request, parse_request
from tiler.solver import require_known_label
from tiler.source.folder import Folder, same_name
from tiler.source.retile.advice import Advice
from tiler.source.retile.confining import PERIOD
from tiler.source.retile.header import Table
from tiler.source.retile.kernel import folder_kernel, operator_request
from tiler.source.retile.plans import Plan, Split
from tiler.source.retile.retiling import Retiled
from tiler.source.retile.tabulating import Wanted
from tiler.sweep.files import file_source

_MOST_PLACES = 8
_OWN_KEYS = ("inputs", "outputs")  # of a request that was written for `tiler audit`


def real_calls(
    folder: Folder,
    name: str | None,
    soc: str,
    file: Path | None,
    attrs: list[str] | None,
    store: str | None,
    label: str | None,
) -> tuple[list[dict[str, Any]] | None, list[Wanted]]:
    """The requests in `file`, and those for which `store` has a measured winner."""
    require_known_label(store, label)
    if attrs and file is None:
        raise InvalidRequest("attr", "fills in what the rows of --requests leave out")
    if file is None and store is None:
        return None, []
    find_compiler()
    substitute(kernel := folder_kernel(folder, name))
    wanted = None if file is None else list(_requests(kernel, soc, file, attrs))
    if wanted == []:
        raise InvalidRequest("requests", f"{file} has no call of {kernel.name}")
    return wanted, [] if store is None else _winners(kernel, soc, store, label)


def _requests(
    kernel: Kernel[Any], soc: str, file: Path, attrs: list[str] | None
) -> Iterator[dict[str, Any]]:
    defaults = defaults_of(None, [soc], None, attrs, None, None, None, None)
    with rereadable(None if file == Path("-") else file) as path:
        source = file_source(path, defaults, {}, usual_kernel=kernel.name)
        for item in source.items:
            keys = item.request or {}
            if keys and not same_name(str(keys.get("kernel")).strip(), kernel.name):
                continue
            try:
                if item.error:
                    raise TilerError(item.error)
                own = {key: keys[key] for key in _OWN_KEYS if key in keys}
                others = {key: value for key, value in keys.items() if key not in own}
                request = parse_request(others | {"kernel": kernel.name})
            except TilerError as error:
                raise InvalidRequest("requests", f"line {item.line}: {error}") from None
            yield operator_request(request) | own
    for note in sorted(source.notes):
        print(f"note: {note}", file=sys.stderr)
    for (operator, reason), rows in source.skipped.items():
        if same_name(operator, kernel.name) or operator == "(unreadable)":
            print(f"note: left out {rows} of the rows of {operator}: {reason}", file=sys.stderr)


def _winners(kernel: Kernel[Any], soc: str, store: str, label: str | None) -> list[Wanted]:
    from tiler.solver.winners import measured_winner  # SQLAlchemy and Optuna are slow to import
    from tiler.tuning.store import Store

    requests: dict[Request, None] = {}
    for study in Store(store, create=False).studies():
        if (study.request["kernel"], study.request["soc"]) == (kernel.name, find_soc(soc).name):
            requests[parse_request(study.request)] = None
    winners = [w for request in requests if (w := measured_winner(request, store, label))]
    if not winners:
        problem = f"has no measured winner for {kernel.name}, as its source is now, on {soc}"
        raise InvalidRequest("store", problem)
    return [
        Wanted(operator_request(w.parsed), Plan(Split(c["split"]), c["cores"], c["ub_bytes"]))
        for w in winners
        if (c := w.choices)
    ]


def print_result(result: Retiled, soc: str) -> None:
    if result.folder is not None:
        print(result.diff)
        for table in result.tables:
            print(table.name)
            print_table(_rows(table))
            print()
    for finding in result.cured:
        sys.stdout.write(diagnostic("avoided", finding))
    for finding in result.remaining:
        sys.stdout.write(diagnostic("fault", finding))
    print(*(f"note: {note}\n" for note in result.notes), sep="", end="")
    if result.remaining:
        print("no tiling avoids those faults; `tiler audit` gives the smallest failing shapes")
    if result.folder is not None:
        print(f"wrote {result.folder}, which takes the original's place. Gains are simulated.")
    elif result.ignores_the_chip:
        print(f"{result.operator} ignores the chip's cores and UB, so no copy is written")
    else:
        print(f"no copy would make {result.operator} faster on {soc}, so none is written")


def print_advice(advise: Callable[[], Advice | None], needed: bool) -> None:
    """Unless it is `needed`, a failure to give any costs only a note."""
    try:
        advice = advise()
    except TilerError as error:
        if needed:
            raise
        print(f"note: there is no advice, since {error}")
        return
    if advice is None:
        print("there is no advice for a kernel with a fault; see `tiler audit`")
        return
    print(
        f"\nAt its best tiling, {advice.case} takes {advice.time_us:.2f} us (simulated), "
        f"bound by {advice.bound_by}, which is busy for {advice.busy_share:.0%} of it:"
    )
    for line in advice.lines:
        print(f"  {place_of(*line.place)}: {line.call}, {line.share:.0%}")
    for change in advice.changes:
        print(f"{change.gain:.2f}x if you {change.what}:")
        print(*(f"  {place_of(*place)}" for place in change.places[:_MOST_PLACES]), sep="\n")
        if (more := len(change.places) - _MOST_PLACES) > 0:
            print(f"  and {more} more")
    if not advice.changes:
        print("None of the usual changes to the kernel would gain 5%.")


def _rows(table: Table) -> Iterator[tuple[str, ...]]:
    yield "  elements", "gain", "tiling"
    classes = table.classes
    for index, each in enumerate(classes):
        before = classes[index - 1] if index else None
        if each.plan or not before or before.plan or before.most + 1 != each.least:
            least = each.least
        after = classes[index + 1] if index + 1 < len(classes) else None
        if not each.plan and after and not after.plan and after.least == each.most + 1:
            continue  # classes that keep the operator's tiling are shown as one
        sizes = f"  {least:,}" + (f" to {each.most:,}" if each.most > least else "")
        how = str(each.plan or "the operator's own")
        how += "; avoids a fault" * bool(each.cured) + "; a measured winner" * each.measured
        if each.remainders:
            how += f"; only where size % {PERIOD} is {', '.join(map(str, sorted(each.remainders)))}"
        yield sizes, f"{each.gain:.2f}x" if each.plan and not each.cured else "", how
