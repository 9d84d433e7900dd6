"""Writes an operator's derived models as a kernel file, for its user to solve with and edit."""

import math
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from string import Template
from textwrap import indent

from tiler.errors import Infeasible, TilerError
from tiler.modelling import structs
from tiler.modelling.structs import Array, CType, Scalar
from tiler.source.folder import Folder
from tiler.source.isolation import isolated
from tiler.source.operator import open_operator
from tiler.source.retile import formulas
from tiler.source.retile.growth import Growth, measure_growth
from tiler.source.retile.likeliest import likeliest_searcher
from tiler.source.retile.plans import Derived, Split
from tiler.source.retile.tabulating import Source

_TEMPLATE = Path(__file__).with_name("model_file.template")
_SCALAR_NAMES = {value: name for name, value in vars(structs).items() if isinstance(value, Scalar)}


def derived_kernel_file(
    folder: str | PathLike[str], soc: str, name: str | None = None, root: Path | None = None
) -> tuple[str, list[str]]:
    """The file's text, and why any dtype is left out. Raises Infeasible if all are."""
    sources = Folder.at(folder, root)
    return isolated(_kernel_file, Source(str(sources.path), soc, name, str(sources.root)))


def _kernel_file(source: Source) -> tuple[str, list[str]]:
    operator = open_operator(*source)
    models: dict[str, tuple[Derived, Growth]] = {}
    left_out, attrs = {}, {}
    for combination in operator.definition.combinations():
        name = operator.definition.leading.dtypes[combination]
        try:
            searcher = likeliest_searcher(operator, combination)
            if (name := searcher.family.base.dtype.name) in models:
                continue
            if (derived := searcher.derived) is None:
                raise Infeasible(searcher.why_underived)
            if not searcher.family.flat:
                raise Infeasible("its tiling depends on more than the number of elements")
            if any(first.struct.leaves != derived.struct.leaves for first, _ in models.values()):
                raise Infeasible("it has a struct of its own")
            models[name] = derived, measure_growth(searcher, derived)
            attrs = searcher.family.base.to_dict()["attrs"]
        except TilerError as reason:
            left_out[name] = f"the model leaves out {name}: {reason}"
    notes = [note for name, note in left_out.items() if name not in models]
    if not models:
        raise Infeasible(f"no model could be derived; {notes[0]}")
    struct = next(iter(models.values()))[0].struct
    fields = {name: _fields(struct, *model) for name, model in models.items()}
    functions = {text: f"fields_{name}" for name, text in reversed(fields.items())}
    text = Template(_TEMPLATE.read_text(encoding="utf-8")).substitute(
        mark=f"# Derived by `tiler retile` from runs of the source on {operator.soc.name}."
        + (f"\n# The constant fields are the host's for the attrs {attrs!a}." if attrs else ""),
        name=operator.name,
        family=operator.soc.family,
        struct=_declaration(struct),
        field_functions="\n\n\n".join(
            f"def {function}(total, padded, cores, big_cores, big, small, tile, itemsize, block):\n"
            f"    return {indent(body, '    ').lstrip()}"
            for body, function in reversed(functions.items())
        ),
        facts="\n".join(_facts(n, *model, functions[fields[n]]) for n, model in models.items()),
        tail_core=_statements(formulas.TAIL_CORE),
        big_and_small_cores=_statements(formulas.BIG_AND_SMALL_CORES),
    )
    return text, notes


def _statements(steps: Mapping[str, str]) -> str:
    return "\n        ".join(f"{name} = {formula}" for name, formula in steps.items())


def _facts(dtype: str, derived: Derived, growth: Growth, function: str) -> str:
    sizes = derived.sizes._asdict()
    measured = growth._asdict() | {"aligned": tuple(int(s == Split.ALIGNED) for s in growth.splits)}
    facts = sizes | {k: v for k, v in measured.items() if k not in ("splits", "constants")}
    lines = [f"{name}={value!r}," for name, value in facts.items()] + [f"fields={function},"]
    return f'    "{dtype}": Facts(\n{indent(chr(10).join(lines), " " * 8)}\n    ),'


def _declaration(ctype: CType) -> str:
    if isinstance(ctype, Scalar):
        return f"tv.{_SCALAR_NAMES[ctype]}"
    if isinstance(ctype, Array):
        lengths, element = [ctype.length], ctype.element
        while isinstance(element, Array):
            lengths, element = [*lengths, element.length], element.element
        return _declaration(element) + "".join(f"[{length}]" for length in lengths)
    members = _block((name, _declaration(member)) for name, member in ctype.members.items())
    natural = max(member.alignment for member in ctype.members.values())
    return f'tv.Struct("{ctype.name}", {members}{", macro=True" * (ctype.alignment != natural)})'


def _fields(ctype: CType, derived: Derived, growth: Growth, path: str = "") -> str:
    if isinstance(ctype, Scalar):
        if (value := growth.constants.get(path)) is not None:
            return repr(value) if math.isfinite(value) else f'float("{value}")'
        return {**derived.sized, **derived.written}[path]
    if isinstance(ctype, Array):
        items = (
            _fields(ctype.element, derived, growth, f"{path}[{i}]") for i in range(ctype.length)
        )
        return f"[{', '.join(items)}]"
    return _block(
        (name, _fields(member, derived, growth, f"{path}.{name}".lstrip(".")))
        for name, member in ctype.members.items()
    )


def _block(pairs: Iterator[tuple[str, str]]) -> str:
    return "{\n" + indent("".join(f'"{name}": {text},\n' for name, text in pairs), "    ") + "}"
