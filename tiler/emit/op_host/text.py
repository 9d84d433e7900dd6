"""Writes a TilingFunc as C++."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from string import ascii_letters, digits
from typing import NamedTuple

from cost_models.ops import Int
from cost_models.socs import host_view
from tiler.answer import Tiling
from tiler.emit.code import Code
from tiler.emit.frame import SUPPORT
from tiler.emit.function import Generated
from tiler.emit.header import comment, declarations, digest, soc_version
from tiler.emit.names import in_c
from tiler.emit.op_host.forms import Case
from tiler.emit.op_host.searches import widest, with_stated_limits
from tiler.emit.op_host.sources import LISTS, Served, Source, ge_type, tensor_dtypes
from tiler.emit.pattern import Pattern
from tiler.ir.expr import Expr, Scope
from tiler.ir.walk import Copier
from tiler.modelling.dtypes import DTYPES
from tiler.modelling.values import REQUIRED
from tiler.request import Request

HOST, REQUEST = (Path(__file__).with_name(n).read_text("ascii") for n in ("host.h", "request.h"))
_PLAIN = f"{ascii_letters}{digits}_, ".encode()
_USUAL_CAPACITY = 2048  # bytes of tiling data that `Tiling(function)` reserves


class Row(NamedTuple):
    """The requests of `case` go to the C++ function `search`, with these `sizes`."""

    case: Case
    sizes: list[Int]
    problem: int
    search: str


class Searches:
    """The text of the searches. Those that come out alike, as for two 16-bit types, are one."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._structs: dict[str, int] = {}

    def add(self, found: Generated) -> str:
        """Returns its name."""
        struct = self._structs.setdefault(declarations(found.struct), len(self._structs))
        lines = [
            f"using Data = struct_{struct}::{in_c(found.struct.name)};\n",
            *found.functions,
            "inline bool tile([[maybe_unused]] const int64_t* dims, TilerLaunch* launch,",
            "                 Data* data, uint64_t* ub_bytes)\n{",
            *found.body,
            "}\n\nconstexpr Search run = SearchOf<Data, tile>;",
        ]
        return f"model_{self._numbers.setdefault(chr(10).join(lines), len(self._numbers))}::run"

    def text(self) -> str:
        structs = [_namespace(f"struct_{n}", text) for text, n in self._structs.items()]
        searches = [_namespace(f"model_{n}", text) for text, n in self._numbers.items()]
        return "\n".join([*structs, *searches])


def _namespace(name: str, text: str) -> str:
    return f"namespace {name} {{\n\n{text}\n\n}}  // namespace {name}\n"


def framed(name: str, notes: Iterable[str], support: str, inner: str, public: str) -> str:
    """A header. Two different functions of one name clash, and never pass for each other."""
    own = f"tiler_host_{digest(name, inner, public)}"
    using = "using namespace ::tiler_op_host;\nnamespace op = ::tiler_support;\n\n"
    parts = [
        *map(comment, notes),
        f"#ifndef {own.upper()}\n#define {own.upper()}\n",
        SUPPORT,
        support,
        f"inline namespace {own} {{\n",
        _namespace(f"{name}_host", using + inner),
        public,
        f"}}  // namespace {own}\n\n#endif\n",
    ]
    return "\n".join(parts)


def chip(pattern: Pattern) -> str:
    request = with_stated_limits(pattern)
    soc = host_view(widest(request.soc), request.max_cores, request.max_ub_bytes)
    cube = request.kernel.on_cube_cores
    limits = request.kernel.most_blocks(soc), soc.ub_bytes, soc.l1_bytes, soc.l0c_bytes
    return _braced([soc_version(soc), int(cube), *limits])


def registration(name: str, served: Served, data_bytes: int) -> str:
    room = f", {data_bytes}" if data_bytes > _USUAL_CAPACITY else ""
    line = f"IMPL_OP_OPTILING(Op).Tiling({name}_TilingFunc{room})"
    line += f".TilingParse<{name}_CompileInfo>({name}_TilingParse)"
    by_value = [
        source.place[1]
        for source in served.sources
        if source.place[0] == "Input" and source.kind in ("values", "integer", "axis", "float")
    ]
    return line + (f".TilingInputsDataDependency({_braced(by_value)});" if by_value else ";")


def tiling_func(
    name: str,
    served: Served,
    searches: str,
    rows: Sequence[Row],
    winners: Iterable[tuple[int, Sequence[int], Tiling]],
    notes: Iterable[str],
) -> str:
    sources, host = served.sources, served.kernel.host
    readers = _Readers()
    dtypes: dict[str, int] = {}
    lines = [
        f"    {{{_braced(row.case.keys)}, sizes_{readers.number(row)}, {len(row.sizes)}, "
        f"{row.problem}, {dtypes.setdefault(_typed(row.case.request), len(dtypes))}, "
        f"{row.search}}},"
        for row in sorted(rows, key=lambda row: (-row.case.rank, -len(row.case.variables)))
    ]
    names = [source.name for source in sources]
    one_element = [
        n for n, s in enumerate(sources) if s.kind == "shape" and served.held.get(s.name) == (1,)
    ]
    description = [
        _quoted(served.kernel.name),
        chip(served.pattern),
        _listed(map(_source, sources)),
        _braced(host.same_shape),
        _listed(dtypes),
        str(host.pointwise).lower(),
        _braced(host.ignored_attrs),
        _braced(one_element),
        str(names.index(served.broadcast_to) if served.broadcast_to else -1),
        "true" if host.from_inputs else "false",
        _quoted(", ".join(served.unplaced)),
        _listed(_winner(sources[0], *winner) for winner in winners),
    ]
    inner = [
        searches,
        *readers.functions,
        comment(f"The keys are those of {', '.join(names)}."),
        f"inline constexpr Row<{len(sources)}> rows[] = {{",
        *reversed(lines),
        "};\n",
        "inline const Operator& described()\n{\n    static const Operator whole{",
        *(f"        {part}," for part in description),
        "    };\n    return whole;\n}",
    ]
    most = max(len(row.sizes) for row in rows)
    public = f"""\
inline ge::graphStatus {name}_TilingFunc(gert::TilingContext* context)
{{
    return tiler_op_host::Tile<{most}>(context, {name}_host::described(), {name}_host::rows);
}}

// The graph engine calls no TilingFunc that is registered without a TilingParse.
struct {name}_CompileInfo {{}};
inline ge::graphStatus {name}_TilingParse(gert::TilingParseContext*) {{ return ge::GRAPH_SUCCESS; }}
"""
    return framed(name, notes, HOST + "\n" + REQUEST, "\n".join(inner), public)


class _Readers:
    """The functions from what a host has read to a search's sizes.

    Shapes are read from the last axis and padded with 1, so the function for a high rank often
    serves the lower ranks too.
    """

    def __init__(self) -> None:
        self.functions: list[str] = []
        self._rows: list[Row] = []
        self._scope = Scope()
        self._meanings: dict[tuple[int, frozenset[tuple[int, int]]], object] = {}

    def number(self, row: Row) -> int:
        present = frozenset(row.case.variables)
        wanted = self._meaning(row, present)
        for number, known in enumerate(self._rows):
            if (number, present) not in self._meanings:
                self._meanings[number, present] = self._meaning(known, present)
            if self._meanings[number, present] == wanted:
                return number
        self.functions.append(_reader(len(self._rows), row))
        self._rows.append(row)
        return len(self._rows) - 1

    def _meaning(self, row: Row, present: frozenset[tuple[int, int]]) -> object:
        """What its function computes when all but the `present` variables are 1."""
        copy = Copier(self._scope)
        for place in row.case.variables.keys() - present:
            copy.bind(row.case.variables[place], 1)

        def names(values: Iterable[Int]) -> list[int | str]:
            return [v.name if type(v) is Expr else int(v) for v in map(copy, values)]

        return set(names(row.case.conditions)) - {1}, names(row.sizes)


def _reader(number: int, row: Row) -> str:
    labels = {variable.label: variable.label for variable in row.case.variables.values()}
    code, copy = Code(labels, exact=True), Copier(Scope())
    for condition in row.case.conditions:
        code.add(f"if ({code.name(copy(condition))} == 0) return false;")
    for place, size in enumerate(row.sizes):
        code.add(f"sizes[{place}] = {code.name(copy(size))};")
    parameters = "[[maybe_unused]] const Value* v, [[maybe_unused]] int64_t* sizes"
    head = f"inline bool sizes_{number}({parameters})"
    return "\n".join([head, "{", *code.lines, "    return true;", "}\n"])


def _source(source: Source) -> str:
    fallback = source.fallback
    if fallback is REQUIRED:
        fallback = ()
    elif source.kind not in LISTS:
        fallback = [source.options.index(fallback) if source.options else fallback]
    dtypes = [ge_type(DTYPES[option]) for option in source.options if source.kind == "dtype"]
    parts = [
        *(_quoted(source.name), f"k{source.kind.title()}", f"k{source.place[0]}", source.place[1]),
        *(float(source.least), float(source.most), str(source.fallback is REQUIRED).lower()),
        *(_braced(map(float, fallback)), _braced(map(_quoted, source.options)), _braced(dtypes)),
    ]
    return _braced(parts)


def _typed(request: Request) -> str:
    """`Host.dtypes`, as a list of request.h's `Typed`."""
    entries = []
    for (side, index), dtypes in tensor_dtypes(request).items():
        names = _quoted(" or ".join(dtype.name for dtype in dtypes))
        entries.append("Typed" + _braced([f"k{side}", index, _braced(map(ge_type, dtypes)), names]))
    return "std::vector<Typed>" + _braced(entries)


def _winner(dtypes: Source, problem: int, sizes: Sequence[int], tiling: Tiling) -> str:
    launch = tiling.block_dim, tiling.schedule_mode, tiling.tiling_key, tiling.workspace_bytes
    data = '"' + "".join(f"\\{byte:o}" for byte in tiling.data) + '"'
    dtype = dtypes.options.index(tiling.parsed.dtype.name)
    return _braced([dtype, problem, _braced(sizes), _braced(launch), data, len(tiling.data)])


def _braced(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def _listed(items: Iterable[str]) -> str:
    return "{" + "".join(f"\n            {item}," for item in items) + "}"


def _quoted(text: str) -> str:
    return '"' + "".join(chr(b) if b in _PLAIN else f"\\{b:03o}" for b in text.encode()) + '"'
