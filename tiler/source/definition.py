"""An operator's OpDef: its inputs, outputs and attrs, and the dtypes that go together."""

from collections.abc import Mapping
from itertools import islice, product
from typing import Any, Literal, NamedTuple, TypeAlias

from cost_models.socs import SOCS, Soc
from tiler.errors import InvalidRequest
from tiler.source.toolkit import RUNNABLE

MAX_COMBINATIONS = 4096
_SIDES = ("inputs", "outputs")
_OPTIONAL, _REQUIRED, _DYNAMIC = 1, 2, 3

Notes: TypeAlias = Mapping[str, Any]


class Port(NamedTuple):
    """An input or an output. `dtypes` (as DT_FLOAT) and `formats` have one entry a combination."""

    name: str
    kind: Literal["required", "optional", "dynamic"]
    dtypes: tuple[str, ...]
    formats: tuple[str, ...]
    host_reads: bool = False  # whether the host needs its values
    scalar: bool = False
    shape_of: str | None = None  # the input that has its shape
    initial: float | None = None  # what the runtime fills it with before a launch
    computed_shape: bool = False  # whether the kernel decides how much of it there is


class AttrDef(NamedTuple):
    """`type` is the OpDef's word, such as Int or ListFloat. `default` is None if there is none."""

    name: str
    type: str
    required: bool
    default: Any


class Definition(NamedTuple):
    op_type: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    attrs: tuple[AttrDef, ...]
    kernel_file: str | None
    kernel_function: str | None

    @property
    def ports(self) -> tuple[Port, ...]:
        return self.inputs + self.outputs

    @property
    def leading(self) -> Port:
        """The port that a request's `shape` and `dtype` are of."""
        return self.ports[0]

    def combinations(self) -> list[int]:
        """The indices of the distinct combinations of dtypes and formats that tiler can run."""
        first: dict[tuple[tuple[str, str], ...], int] = {}
        for row in range(len(self.leading.dtypes)):
            if all(p.dtypes[row] in RUNNABLE or p.kind == "optional" for p in self.ports):
                first.setdefault(tuple((p.dtypes[row], p.formats[row]) for p in self.ports), row)
        return list(first.values())


def read_definition(op_type: str, notes: Notes, functions: Notes, soc: Soc) -> Definition:
    """From what the host's library noted of the OpDef, and of the operator's functions."""
    config = _config_for(op_type, notes.get("configs", {}), soc)
    inputs, outputs = (_overlaid(notes.get(key, {}), config.get(key, {})) for key in _SIDES)
    for side, key, mark in (
        (inputs, "value_inputs", "host_reads"),
        (outputs, "computed_outputs", "computed_shape"),
    ):
        for index, port in enumerate(side.values()):
            port[mark] = port.get(mark) or index in functions.get(key, ())
    ports = _ports(op_type, [*inputs.items(), *outputs.items()])
    attrs = [
        AttrDef(name, a.get("type", "Int"), a.get("option") != _OPTIONAL, frozen(a.get("default")))
        for name, a in notes.get("attrs", {}).items()
    ]
    return Definition(
        op_type,
        ports[: len(inputs)],
        ports[len(inputs) :],
        tuple(attrs),
        config.get("opFile.value"),
        config.get("opInterface.value"),
    )


def frozen(value: Any) -> Any:
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def _overlaid(general: Notes, for_chip: Notes) -> dict[str, dict[str, Any]]:
    names = dict.fromkeys([*general, *for_chip])
    return {name: {**general.get(name, {}), **for_chip.get(name, {})} for name in names}


def _config_for(op_type: str, configs: Mapping[str, Notes], soc: Soc) -> Notes:
    configs = {name.lower().replace("910_95", "950"): config for name, config in configs.items()}
    alike = [chip.family for chip in SOCS.values() if chip.architecture == soc.architecture]
    for family in (soc.family, *alike):
        if family in configs:
            return configs[family]
    if configs:
        raise InvalidRequest(
            "soc",
            f"{op_type} is not built for {soc.name} (family {soc.family}), "
            f"only for {', '.join(configs)}",
        )
    return {}


def _ports(op_type: str, noted: list[tuple[str, Notes]]) -> tuple[Port, ...]:
    """DataType and Format lists go together by index. A DataTypeList goes with everything."""
    listed = [len(port[key]) for _, port in noted for key in ("dtypes", "formats") if key in port]
    free = [(i, key) for i, (_, port) in enumerate(noted) for key in port if key.endswith("_list")]
    rows = product(range(max(listed, default=1)), *(noted[i][1][key] for i, key in free))
    combinations = [
        (row, dict(zip(free, chosen, strict=True)))
        for row, *chosen in islice(rows, MAX_COMBINATIONS)
    ]

    def column(index: int, what: str) -> tuple[str, ...]:
        name, port = noted[index]
        followed = [
            i for i, (other, _) in enumerate(noted[:index]) if other == port.get("dtype_of")
        ]
        if followed and what == "dtype":
            return column(followed[0], what)
        values = port.get(what + "s") or (["ND"] if what == "format" else [])
        if not values and what + "_list" not in port:
            raise InvalidRequest("folder", f"the OpDef of {op_type} gives {name} no DataType")
        return tuple(
            chosen.get((index, what + "_list")) or values[min(row, len(values) - 1)]
            for row, chosen in combinations
        )

    if not noted:
        raise InvalidRequest("folder", f"the OpDef of {op_type} has no inputs and no outputs")
    kinds: dict[int, Literal["optional", "dynamic"]] = {_OPTIONAL: "optional", _DYNAMIC: "dynamic"}
    return tuple(
        Port(
            name,
            kinds.get(port.get("option", _REQUIRED), "required"),
            column(index, "dtype"),
            column(index, "format"),
            **{key: port[key] for key in Port._field_defaults if key in port},
        )
        for index, (name, port) in enumerate(noted)
    )
