"""Fills in what a request leaves out, by trying the usual shapes and attrs on the host."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from math import prod
from typing import Any, NamedTuple

from tiler.source.case import Case, Dims, Side, Tensor
from tiler.source.definition import Definition
from tiler.source.host import Host, HostFailed, Refused, Usage
from tiler.source.requests import Given, Spec
from tiler.source.toolkit import RUNNABLE
from tiler.source.usual import INDICES, RELATED, RULES, SHAPES, VALUES, attr_options, related_rules

MAX_TRIES = 6000
# A guess that reaches the TilingFunc has come further than any that InferShape refuses.
_PAST_INFER_SHAPE = 1000


class _Choice(NamedTuple):
    """One thing to guess, such as "inputs.gamma", and its options, the likeliest first."""

    key: str
    options: Sequence[Any]


class Guesser:
    """Makes whole cases for one operator."""

    def __init__(self, definition: Definition, host: Host) -> None:
        self.definition, self.host = definition, host
        self._infers = host.notes["functions"][definition.op_type]["infer_shape"]
        self._read_by_host = {port.name for port in definition.inputs if port.host_reads}

    def cases(self, given: Given, combination: int, tries: int) -> Iterator[Case]:
        """The cases that agree with `given` and that the host takes, the likeliest first.

        A host checks its conditions one after another. So when a changed guess gets further through
        them, or draws a different complaint, the search goes on from that guess. If the host takes
        none, the first guess's refusal is raised.
        """
        choices = self._choices(given, combination)
        order, start = count(), (0,) * len(choices)
        waiting, tried, met = [(0, 0, start)], set[tuple[int, ...]](), set()
        first: Refused | None = None
        doubtful, found, hangs = [], False, 0
        while waiting and len(tried) < tries and hangs < 2:
            if (picks := heapq.heappop(waiting)[2]) in tried:
                continue
            tried.add(picks)
            chosen = {c.key: c.options[pick] for c, pick in zip(choices, picks, strict=True)}
            try:
                case, usage = self._attempt(given, combination, chosen)
            except Refused as refusal:
                if self._learned_from(refusal.usage):
                    yield from self.cases(given, combination, tries)
                    return
                is_plain = first is None and not (found or refusal.usage.past_rank)
                if isinstance(refusal, HostFailed) and refusal.case and is_plain:
                    yield refusal.case  # whose crash may well be the operator's own fault
                first, hangs = first or refusal, hangs + getattr(refusal, "hung", 0)
                usage, complaint = refusal.usage, refusal.log.partition(" ")[0]
            else:
                complaint = ""
                if usage.past_rank and given.shape is None:
                    doubtful.append(case)
                else:
                    found = True
                    yield case
            if (outcome := (complaint, usage, chosen.get("shape"))) not in met:
                met.add(outcome)
                # After a case that was taken, the nearest changes come first.
                rank = 0 if found else -usage.questions
                for moved in _neighbours(choices, picks):
                    heapq.heappush(waiting, (rank, next(order), moved))
        yield from doubtful
        if first and not (found or doubtful):
            raise first

    def resized(self, case: Case, axis: int, size: int) -> Case:
        """`case` with another `size` on an `axis` of its leading tensor. The rest follows."""
        sized, definition = case.with_size(axis, size), self.definition
        rules = {key: RULES[index] for key, index in case.rules}

        def follow(key: str, tensor: Tensor) -> Tensor:
            if (rule := rules.get(key)) in VALUES:
                return tensor._replace(value=rule(sized.shape))
            # `with_size` has already resized the tensors that have the leading one's shape.
            return (
                tensor
                if rule in (None, RELATED["same"])
                else tensor._replace(shape=rule(sized.shape))
            )

        inputs, outputs = (
            tuple(
                tuple(follow(f"{side}.{port.name}", tensor) for tensor in tensors)
                for port, tensors in zip(
                    getattr(definition, side), getattr(sized, side), strict=True
                )
            )
            for side in ("inputs", "outputs")
        )
        attrs = tuple(
            _applied(rules.get(f"attrs.{attr.name}", value), sized.shape)
            for attr, value in zip(definition.attrs, case.attrs, strict=True)
        )
        sized = replace(sized, inputs=inputs, outputs=outputs, attrs=attrs)
        return self._with_outputs(sized)[0] if case.inferred else sized

    def with_inferred_outputs(self, case: Case) -> Case:
        return self._with_outputs(case)[0]

    def _with_outputs(self, case: Case, fixed: frozenset[str] = frozenset()) -> tuple[Case, Usage]:
        """`case`, with InferShape's shapes for the outputs that are not in `fixed`."""
        ports = self.definition.outputs
        if not self._infers or fixed >= {port.name for port in ports}:
            return case, Usage()
        shapes, usage = self.host.infer(_reshaped(case, ()))
        if () in shapes:  # a scalar, or else InferShape has left it as it was
            marked, _ = self.host.infer(_reshaped(case, (-1,)))
            shapes = [shape or other for shape, other in zip(shapes, marked, strict=True)]
        inferred, outputs, unset = iter(shapes), [], set()
        for port, tensors in zip(ports, case.outputs, strict=True):
            made = tuple(tensor._replace(shape=next(inferred)) for tensor in tensors)
            if port.name in fixed or any(size < 0 for tensor in made for size in tensor.shape):
                unset.add(f"outputs.{port.name}")
                made = tensors
            outputs.append(made)
        guessed = [key for key in case.guessed if key in unset or not key.startswith("outputs.")]
        case = replace(case, outputs=tuple(outputs), guessed=tuple(guessed), inferred=not unset)
        return case, usage

    def _attempt(
        self, given: Given, combination: int, chosen: dict[str, Any]
    ) -> tuple[Case, Usage]:
        shape: Dims = chosen["shape"] if given.shape is None else given.shape
        inputs = self._side("inputs", given, combination, chosen, shape, ())
        outputs = self._side("outputs", given, combination, chosen, shape, inputs)
        attrs = tuple(
            _applied(chosen.get(f"attrs.{attr.name}", given.attrs.get(attr.name)), shape)
            for attr in self.definition.attrs
        )
        defaults = {
            f"attrs.{a.name}"
            for a, v in zip(self.definition.attrs, attrs, strict=True)
            if v == a.default
        }
        guessed = tuple(key for key in chosen if key != "shape" and key not in defaults)
        guessed += tuple(
            f"inputs.{port.name}"
            for port, tensors in zip(self.definition.inputs, inputs, strict=True)
            if f"inputs.{port.name}" not in guessed
            and any(tensor.below for tensor in tensors)
            and not any(spec.below for spec in given.inputs.get(port.name, ()))
        )
        rules = tuple((key, RULES.index(rule)) for key, rule in chosen.items() if callable(rule))
        case = Case(self.definition, combination, inputs, outputs, attrs, guessed, False, rules)
        fixed = frozenset(name for name, specs in given.outputs.items() if _has_shapes(specs))
        case, before = self._with_outputs(case, fixed)
        try:
            after = self.host.tile(case).usage
        except Refused as refusal:
            questions = _PAST_INFER_SHAPE + before.questions + refusal.usage.questions
            refusal.usage = refusal.usage._replace(questions=questions)
            refusal.case = case
            raise
        empty = any(tensor.elements == 0 for tensors in case.outputs for tensor in tensors)
        return case, Usage(after.questions, before.past_rank + after.past_rank + empty)

    def _side(
        self,
        side: str,
        given: Given,
        combination: int,
        chosen: dict[str, Any],
        leading: Dims,
        inputs: Side,
    ) -> Side:
        made = []
        by_name = dict(zip((port.name for port in self.definition.inputs), inputs, strict=False))
        for port in getattr(self.definition, side):
            dtype = RUNNABLE.get(port.dtypes[combination])
            rule = chosen.get(f"{side}.{port.name}", RELATED["same"])
            specs = getattr(given, side).get(port.name)
            if followed := by_name.get(port.shape_of or port.name):
                specs = specs or tuple(Spec(tensor.shape) for tensor in followed)
            if specs is None and port.kind == "dynamic":  # lists are as long as the first
                first = given.inputs.get(self.definition.leading.name) or (Spec(),)
                specs = tuple(
                    Spec(spec.shape if rule is RELATED["same"] else None) for spec in first
                )
            tensors = []
            for spec in (Spec(),) if specs is None else specs:
                shape, value, below = spec.shape, spec.value, spec.below
                if rule in VALUES:
                    value = rule(leading)
                    shape = (len(value),) if shape is None else shape
                elif shape is None:
                    shape = rule(leading)
                if shape is None or dtype is None:
                    continue
                is_index = side == "inputs" and "int" in dtype.name and dtype.itemsize >= 4
                if is_index and value is None and INDICES.fullmatch(port.name.lower()):
                    below = below or min(leading, default=1)
                layout = spec.format or port.formats[combination]
                tensors.append(Tensor(shape, dtype, layout, value, below))
            made.append(tuple(tensors))
        return tuple(made)

    def _choices(self, given: Given, combination: int) -> list[_Choice]:
        definition = self.definition
        # The leading shape may well be that of a given input, or rows of it.
        known = [
            s.shape for specs in given.inputs.values() for s in specs if s.shape and not s.value
        ]
        known = sorted((shape for shape in known if prod(shape) > 1), key=prod, reverse=True)
        shapes = [*known, *((96, *shape) for shape in known), *SHAPES]
        choices = [] if given.shape is not None else [_Choice("shape", shapes)]
        for port in definition.inputs:
            specs = given.inputs.get(port.name)
            if port.name in self._read_by_host and (
                specs is None or any(s.value is None for s in specs)
            ):
                absent = [RELATED["absent"]] * (port.kind == "optional" and specs is None)
                choices.append(_Choice(f"inputs.{port.name}", absent + VALUES))
            elif port is not definition.leading and (specs is None or not _has_shapes(specs)):
                choices.append(_Choice(f"inputs.{port.name}", related_rules(port, specs is None)))
        inputs = {port.name for port in definition.inputs}
        for port in definition.outputs:
            specs = given.outputs.get(port.name)
            is_free = port is not definition.leading and (port.shape_of or port.name) not in inputs
            if is_free and (specs is None or not _has_shapes(specs)):
                choices.append(_Choice(f"outputs.{port.name}", related_rules(port, False)))
        choices += [
            _Choice(f"attrs.{attr.name}", attr_options(attr, given))
            for attr in definition.attrs
            if attr.name not in given.attrs
        ]
        return choices

    def _learned_from(self, usage: Usage) -> bool:
        """Notes an input whose values the host wanted although the OpDef does not say so."""
        if not 0 < usage.wanted_values <= len(self.definition.inputs):
            return False
        name = self.definition.inputs[usage.wanted_values - 1].name
        is_new = name not in self._read_by_host
        self._read_by_host.add(name)
        return is_new


def _has_shapes(specs: tuple[Spec, ...]) -> bool:
    return all(spec.shape is not None for spec in specs)


def _applied(option: Any, shape: Dims) -> Any:
    return option(shape) if callable(option) else option


def _reshaped(case: Case, shape: Dims) -> Case:
    outputs = tuple(tuple(t._replace(shape=shape) for t in tensors) for tensors in case.outputs)
    return replace(case, outputs=outputs)


def _neighbours(choices: list[_Choice], picks: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """`picks` with one choice changed; then with one rule for a run of inputs, often alike."""
    for pick in range(max((len(choice.options) for choice in choices), default=0)):
        for index, choice in enumerate(choices):
            if pick < len(choice.options):
                yield (*picks[:index], pick, *picks[index + 1 :])
    for rule in RELATED.values():
        takers = [
            i for i, c in enumerate(choices) if c.key.startswith("inputs.") and rule in c.options
        ]
        for group in [takers[i:] for i in range(len(takers))] + [
            takers[i : i + 2] for i in range(len(takers))
        ]:
            yield tuple(
                choices[i].options.index(rule) if i in group else pick
                for i, pick in enumerate(picks)
            )
