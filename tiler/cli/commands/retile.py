import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from tiler.cli import options
from tiler.errors import InvalidRequest, TilerError
from tiler.io.outputs import Kind, Output, check_outputs

_REQUESTS_HELP = "Your real shapes: a profile, or requests as CSV or JSON Lines. Else all sizes."
# An earlier one is never replaced, since the user may have edited it.
_KERNEL_FILE = Kind("empty file", lambda _: False)


def command(
    folder: Annotated[Path, Argument(help="With op_host and op_kernel in it.")],
    soc: options.SocName,
    out: Annotated[Path | None, Option(help="The copy, a new folder; else only advice.")] = None,
    requests: Annotated[Path | None, Option(help=_REQUESTS_HELP)] = None,
    attrs: options.Attrs = None,
    store: Annotated[str | None, Option(help="Ships this store's measured winners.")] = None,
    label: options.Label = None,
    tuning: Annotated[bool, Option("--tuning", help="A copy for `tiler tune --operator`.")] = False,
    save_model: Annotated[Path | None, Option(help="Writes the derived kernel file.")] = None,
    profile: options.Profile = None,
    name: options.OperatorName = None,
    root: options.Root = None,
    jobs: Annotated[int | None, Option(min=1, help="Processes; else one a core.")] = None,
    seconds: Annotated[float, Option(min=1, max=1e5, help="Of CPU, to search all sizes.")] = 80,
) -> None:
    """Write a copy of an operator that tiles better, from its C++ source alone."""
    # These are slow to import, and `tiler --help` loads every command.
    from tiler.cli import retiling
    from tiler.source.folder import Folder
    from tiler.source.retile.model_file import derived_kernel_file
    from tiler.source.retile.retiling import advise, retile

    try:
        if out is None and (tuning or store):
            raise InvalidRequest("out", "is needed for the copy that --tuning or --store makes")
        model = Output.of("save-model", save_model, _KERNEL_FILE)
        check_outputs([model], [requests, *options.files_in_use(store, profile, [folder])])
        sources = Folder.at(folder, root)
        wanted, measured = retiling.real_calls(sources, name, soc, requests, attrs, store, label)
        if out is not None:
            result = retile(
                folder,
                soc,
                out,
                requests=wanted,
                measured=measured,
                tuning=tuning,
                profile=profile,
                name=name,
                root=root,
                seconds=seconds,
                jobs=jobs,
                progress=lambda table: print(f"searched {table.name}", file=sys.stderr),
            )
            retiling.print_result(result, soc)
        if out is not None or model is None:
            given: dict[str, Any] = {
                "requests": wanted,
                "profile": profile,
                "name": name,
                "root": root,
            }
            retiling.print_advice(partial(advise, folder, soc, **given), needed=out is None)
        if model is not None:
            text, notes = derived_kernel_file(folder, soc, name, root)
            model.write(text)
            print(*(f"note: {note}" for note in notes), f"wrote {save_model}", sep="\n")
    except TilerError as error:  # as for audit, status 1 is for a fault alone
        print(f"error: {error}", file=sys.stderr)
        raise Exit(2) from None
    if out is not None and result.remaining:
        raise Exit(1)
