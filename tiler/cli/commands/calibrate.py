import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tiler.cli import options
from tiler.cli.output import ListFormat, print_table
from tiler.errors import InvalidRequest
from tiler.io.outputs import Output, check_outputs
from tiler.io.profile import PROFILE
from tiler.kernels.registry import find_soc
from tiler.solver import require_store_for_label

if TYPE_CHECKING:
    from tiler.calibration.fit import Calibration, Measurement


def command(
    file: Annotated[
        Path | None, Argument(metavar="[TIMES.csv]", help="Requests, choices and times.")
    ] = None,
    out: Annotated[Path, Option(help="The profile to write.")] = Path("profile.json"),
    force: Annotated[bool, Option("--force", help="Replaces an existing profile.")] = False,
    soc: Annotated[str | None, Option(help="Uses only this chip's times.")] = None,
    store: options.Store = None,
    label: options.Label = None,
    list_format: ListFormat = "table",
    kernel_files: options.KernelFiles = None,
    operators: options.Operators = None,
) -> None:
    """Fit the cost model to your device's times, from a CSV file or from `tiler tune`'s store."""
    from tiler.calibration.fit import calibrate

    output = Output("out", out, PROFILE)
    check_outputs([output], [file, *options.files_in_use(store, None, kernel_files, operators)])
    _require_force(output, force)
    rows = _measurements(file, store, label)
    if soc is not None:
        chip = find_soc(soc)
        if not (rows := [row for row in rows if row.tiling.parsed.soc.name == chip.name]):
            raise InvalidRequest("soc", f"no time is of {chip.name}")
    calibration = calibrate(rows)
    _require_force(output, force)
    output.write(json.dumps(calibration.to_dict(), indent=2) + "\n")
    if list_format == "json":
        print(json.dumps(calibration.to_dict()))
    else:
        _print_report(calibration)
    for note in calibration.notes:
        print(f"note: {note}", file=sys.stderr)
    print(f"wrote {out}; give it to solve, sweep or serve as --profile", file=sys.stderr)


def _require_force(output: Output, force: bool) -> None:
    """Asked both before and after the fit, which may take a while."""
    if output.has_contents and not force:
        raise output.error("exists; name another file, or add --force")


def _measurements(file: Path | None, store: str | None, label: str | None) -> "list[Measurement]":
    from tiler.calibration.sources import from_csv, from_store

    if file is None:
        from tiler.store.location import default_store

        return list(from_store(default_store() if store is None else store, label))
    require_store_for_label(store, label)
    return [*from_csv(file), *(() if store is None else from_store(store, label))]


def _print_report(calibration: "Calibration") -> None:
    from cost_models.constants import shipped_constants

    profile = calibration.profile
    print(
        f"{profile.basis} times of {calibration.tilings} tilings for {calibration.requests} "
        f"requests on {', '.join(calibration.socs)} (architecture {profile.architecture})\n"
    )
    stages = {"before": calibration.before, "after": calibration.after}
    print_table(
        [
            (f"error on {calibration.left_out} left out", *calibration.before._fields),
            *((stage, *(f"{error:.1%}" for error in errors)) for stage, errors in stages.items()),
        ]
    )
    shipped = vars(shipped_constants(profile.architecture))
    if changes := [(k, f"{shipped[k]:g}", f"{v:g}") for k, v in profile.constants.items()]:
        print()
        print_table([("constant", "shipped", "fitted"), *changes])
