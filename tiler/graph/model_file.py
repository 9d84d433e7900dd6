"""Loads and saves ONNX models, and never opens a file of external weights."""

import json
from collections.abc import Iterator, Mapping
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError, EncodeError, Message
from onnx import GraphProto, ModelProto, TensorProto, checker

from tiler.errors import InvalidRequest, shown
from tiler.graph.inference import subgraphs
from tiler.io.outputs import Kind, Output, is_same_file

METADATA_KEY = "tiler.tilings"
FORMAT_VERSION = 1


class Source(NamedTuple):
    model: ModelProto
    path: Path | None

    def weight_files(self, folder: Path) -> set[Path]:
        """Where the model's external weights must be if the model is in `folder`."""
        return {folder / location for location in _locations(self.model)}


def load(model: ModelProto | str | PathLike[str]) -> Source:
    if isinstance(model, ModelProto):
        source = Source(model, None)
    elif isinstance(model, str | PathLike):
        source = Source(_read(Path(model)), Path(model).absolute())
    else:
        raise InvalidRequest("model", f"must be a path or an onnx.ModelProto, not {shown(model)}")
    if not (source.model.HasField("graph") and source.model.opset_import):
        raise InvalidRequest("model", "is not an ONNX model: it has no graph or no opset")
    opsets = source.model.opset_import
    versions = [source.model.ir_version, *(opset.version for opset in opsets)]
    if not all(0 <= version < 1 << 31 for version in versions):
        raise InvalidRequest("model", f"is damaged: its versions are {shown(versions)}")
    for name in chain((opset.domain for opset in opsets), _names(source.model.graph)):
        if isinstance(name, bytes):  # as protobuf gives text that it cannot decode
            raise InvalidRequest("model", f"is damaged: the name {shown(name)} is not UTF-8")
    return source


def _names(graph: GraphProto) -> Iterator[str | bytes]:
    for node in graph.node:
        yield from (node.op_type, node.domain, *node.input, *node.output)
        yield from chain.from_iterable(map(_names, subgraphs(node)))


def _read(path: Path) -> ModelProto:
    try:
        if path.stat().st_size > checker.MAXIMUM_PROTOBUF:
            raise InvalidRequest("model", f"{path} is not an ONNX model: it is over 2 GiB")
        return ModelProto.FromString(path.read_bytes())
    except OSError as error:
        raise InvalidRequest("model", f"cannot read {path}: {error.strerror}") from None
    except DecodeError:
        raise InvalidRequest("model", f"{path} is not a binary ONNX model, or is cut") from None


def attachment(source: Source, path: str | PathLike[str]) -> Output:
    """Where to save `source`. It may replace itself or an earlier result, but no other model."""

    def is_replaceable(file: Path) -> bool:
        try:
            old = _read(file)
        except InvalidRequest:
            return False
        has_tilings = any(entry.key == METADATA_KEY for entry in old.metadata_props)
        return has_tilings or old.graph == source.model.graph

    output = Output("attach", Path(path), Kind("model with attached tilings", is_replaceable))
    _require_weights_kept(source, output.path)
    return output


def save(source: Source, tilings: Mapping[str, Any], path: str | PathLike[str]) -> None:
    """The model's own metadata holds the tilings: a node has none before IR version 10."""
    output = attachment(source, path)
    model = ModelProto()
    model.CopyFrom(source.model)
    others = [entry for entry in source.model.metadata_props if entry.key != METADATA_KEY]
    del model.metadata_props[:]
    model.metadata_props.extend(others)
    attached = json.dumps({"format_version": FORMAT_VERSION, **tilings})
    model.metadata_props.add(key=METADATA_KEY, value=attached)
    try:
        output.write(model.SerializeToString())
    except EncodeError:
        raise InvalidRequest("attach", "a model over 2 GiB needs external weights") from None


def _require_weights_kept(source: Source, target: Path) -> None:
    if not (files := source.weight_files(target.parent)):
        return
    if source.path is None:
        in_reach = all(file.exists() for file in files)
    else:
        in_reach = target.parent.resolve() == source.path.parent.resolve()
    if not in_reach:
        raise InvalidRequest(
            "attach",
            f"the model finds its external weights ({min(files).name}) from its own folder, "
            f"so save it beside the original, not in {target.parent}",
        )
    if any(is_same_file(target, file) for file in files):
        raise InvalidRequest("attach", f"{target} holds the model's weights")


def _locations(message: Message) -> Iterator[str]:
    """Tensors lie in initializers, attributes, subgraphs and functions, so look everywhere."""
    if isinstance(message, TensorProto):
        if message.data_location == TensorProto.EXTERNAL:
            yield from (str(e.value) for e in message.external_data if e.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from _locations(child)
