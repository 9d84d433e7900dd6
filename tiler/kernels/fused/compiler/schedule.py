"""Orders a part's nodes into steps and loops, for one cut.

There are two scopes. What does not change in the innermost loops is `held` outside them, and the
rest is computed for each tile. A streamed formula has one set of such loops for each pass.
"""

from collections.abc import Sequence

from cost_models.socs import BLOCK_BYTES
from tiler.kernels.fused.compiler import online, reducing, reordering, steps
from tiler.kernels.fused.compiler.buffers import Loop
from tiler.kernels.fused.compiler.forms import (
    UNIT,
    Form,
    Gathered,
    Layout,
    Lines,
    Queue,
    Staged,
    Value,
)
from tiler.kernels.fused.compiler.layouts import form_of, layout_of
from tiler.kernels.fused.compiler.lowering import Part
from tiler.kernels.fused.compiler.nodes import Access, Node, convert, rounded
from tiler.kernels.fused.compiler.steps import Step
from tiler.kernels.fused.compiler.tile import Cut
from tiler.kernels.fused.compiler.transfers import RECEIVE, SEND, Exchange, Signal, Transfer
from tiler.kernels.fused.language.sizes import ZERO
from tiler.kernels.fused.language.terms import FLOAT16, INT32, UINT8

TILE_IN = Queue("in", loads=True, stores=False, deep=True)
TILE_OUT = Queue("out", loads=False, stores=True, deep=True)
THROUGH = Queue("through", loads=True, stores=True, deep=True)
# Scratch bytes for each element, with which a library call needs only one round. For a UNIT of
# elements that also covers its minimum, and Power's 256 B more. Source: asc-devkit@0da921b,
# impl/adv_api/tiling.
SCRATCH_BYTES = {"Erf": 12, "Sin": 12, "Cos": 12, "Tanh": 4, "Power": 18}
_BROADCASTING = frozenset(("Add", "Sub", "Mul", "Div", "Max", "Min"))
_ALONG_ROWS = ((Form.TILE, Form.COLUMN), (Form.ROW, Form.ONE))
_MASK_BYTES = BLOCK_BYTES  # for a UNIT of elements: a bit each, in whole blocks


class _Scope:
    def __init__(self, inward: Queue, outward: Queue) -> None:
        self.inward, self.outward = inward, outward
        self.loads: list[Transfer] = []
        self.steps: list[Step] = []
        self.stores: list[Transfer] = []
        self.known: dict[tuple[Node, Form], Value] = {}

    def add(self, step: Step) -> Value:
        self.steps.append(step)
        return step.writes[0]

    def finished(self) -> list[Step]:
        """With its copies, and the signals that order them against the vector steps."""

        def signal(action: str, queue: Queue) -> Signal:
            return Signal((), (), action, queue)  # type: ignore[arg-type]

        body, inward, outward = list(self.steps), self.inward, self.outward
        if self.stores and self.stores[0].value.queue is THROUGH:
            take, hand, free = (signal(action, THROUGH) for action in ("take", "pass", "free"))
            return [take, *self.loads, hand, *self.stores, free]
        if self.loads:
            last = max(i for i, s in enumerate(body) if any(v.queue == inward for v in s.reads))
            body.insert(last + 1, signal("free", inward))
            body[:0] = [signal("take", inward), *self.loads, signal("pass", inward)]
        if self.stores:
            first = min(i for i, s in enumerate(body) if any(v.queue == outward for v in s.writes))
            body.insert(first, signal("take", outward))
            body += [signal("pass", outward), *self.stores, signal("free", outward)]
        return body


class Scheduler:
    """`tables` are the steps that come before every part."""

    def __init__(self, cut: Cut) -> None:
        self.cut = cut
        self.tables: dict[tuple[Layout, Layout, int], Step] = {}
        self.exchanges = 0
        # Rows are innermost, so that what is the same for every row is loaded once.
        order = ("outer", "depth", "column", "row")
        loops = sorted(cut.dimensions, key=lambda dimension: order.index(dimension.name))
        reduced, kept = [d for d in loops if d.reduced], [d for d in loops if not d.reduced]
        self.inner = reduced if cut.streamed else kept[-1:]
        self.outer = kept if cut.streamed else reduced + kept[:-1]
        self.inner_axes = {axis.last for dimension in self.inner for axis in dimension.axes}
        self.reduced_axes = {axis.last for dimension in reduced for axis in dimension.axes}

    def part(self, part: Part) -> list[Step]:
        self.varies: dict[Node, set[int]] = {}
        self.loaded: set[Node] = set()
        levels: dict[Node, int] = {}
        axes = [axis.last for dimension in self.cut.dimensions for axis in dimension.axes]
        for node in part.nodes:
            own = {axis for axis in axes if node.access and node.access.strides[axis] != ZERO}
            self.varies[node] = own.union(*(self.varies[argument] for argument in node.args))
            levels[node] = max((levels[a] for a in node.args), default=0) + (node.op == "Reduce")
            if node.op == "Reduce":
                self.varies[node] -= self.reduced_axes
                levels[node] -= self._online_maximum(node) is not None
        again = any(dimension.name == "outer" for dimension in self.outer)
        self.held = _Scope(
            Queue("heldIn", True, False, again), Queue("heldOut", False, True, False)
        )
        self.tile = _Scope(TILE_IN, TILE_OUT)
        for level in range(1, max(levels.values()) + 1) if self.cut.streamed else ():
            self._pass([n for n in levels if n.op == "Reduce" and levels[n] == level])
        if self.cut.style == "blocks":
            self._permute(*part.stores[0])
        elif not self._copies_only(part):
            for access, node in part.stores:
                self._store(access, node)
        self._close_loops()
        return Loop.nest(self.outer, self.held.finished())

    def _close_loops(self) -> None:
        if body := self.tile.finished():
            self.held.steps += Loop.nest(self.inner, body)
        self.tile = _Scope(TILE_IN, TILE_OUT)

    def _permute(self, store: Access, node: Node) -> None:
        result = Value(node.dtype, layout_of(self.cut, store, node.dtype.itemsize))
        self._reordered(self._load(node, self.tile), result, self.tile).queue = TILE_OUT
        self.tile.stores.append(Transfer((), [result], store))

    def _copies_only(self, part: Part) -> bool:
        """Schedules a part that needs no vector step, if this is one."""
        for store, node in part.stores:
            if node.op != "Load" or node.access is None or self.cut.streamed:
                return False
            size, form = node.dtype.itemsize, form_of(self.cut, store)
            if {layout_of(self.cut, access, size) for access in (store, node.access)} != {form}:
                return False
        for store, node in part.stores:
            value = Value(node.dtype, form_of(self.cut, store))
            value.queue = THROUGH
            self.tile.loads.append(Transfer([value], (), node.access or store))
            self.tile.stores.append(Transfer((), [value], store))
        return True

    def _form(self, node: Node, also: frozenset[int] | set[int] = frozenset()) -> Form:
        axes, row = self.varies.get(node, set()) | also, self.cut.row
        return Form.of(rows=bool(row and row.last in axes), columns=self.cut.column.last in axes)

    def _scope(self, node: Node, form: Form) -> _Scope:
        axes = set(self.varies[node])
        if self._is_flat(form) and _is_movable(node):  # so a row is repeated once for all tiles
            form = self._form(node)
        axes |= {self.cut.row.last} if form.has_rows and self.cut.row else set()
        axes |= {self.cut.column.last} if form.has_columns else set()
        return self.held if self.inner and not axes & self.inner_axes else self.tile

    def _is_flat(self, form: Form) -> bool:
        """Whether rows start inside blocks, where no call's strides can follow them."""
        return form is Form.TILE and self.cut.style == "flat"

    def _value(self, node: Node, form: Form) -> Value:
        scope = self._scope(node, form)
        if (node, form) not in scope.known:
            scope.known[node, form] = self._made(node, form, scope)
        return scope.known[node, form]

    def _made(self, node: Node, form: Form, scope: _Scope) -> Value:
        staged = self._staged(node)
        if (
            node.op == "Load"
            and node.dtype.itemsize in (1, 8)
            and (staged or form != self._form(node))
        ):
            return self._value(self._by_way_of_casts(node), form)
        if form is not self._form(node) and _is_movable(node):
            if self._is_flat(form):
                own = self._value(node, self._form(node))
                return self._reordered(own, Value(node.dtype, form), scope)
            operand = self._broadcast_from(node, form)
            return scope.add(steps.Broadcast([Value(node.dtype, form)], [operand], "Copy"))
        result = Value(node.dtype, form, _MASK_BYTES * node.op.startswith("Compare"))
        if node.op == "Load":
            loaded = self._load(node, scope)
            return self._reordered(loaded, result, scope) if staged else loaded
        if node.op == "Index" and node.access:
            return scope.add(steps.Count([result], (), node.access))
        if node.op == "Reduce":
            return self._reduced(node, scope)
        first = node.args[0] if node.args else node
        if node.op == "Cast" and first.dtype.itemsize in (1, 8) and self._staged(first):
            loaded = self._load(first, scope)  # Gather takes 16 and 32 bits, so cast before it
            cast = steps.Compute(
                [Value(node.dtype, loaded.layout)], [loaded], "Cast", None, node.mode
            )
            return self._reordered(scope.add(cast), result, scope)
        smaller = [a.op != "Duplicate" and self._form(a) is not form for a in node.args]
        if node.op in _BROADCASTING and any(smaller) and not self._is_flat(form):
            reads = [self._broadcast_from(argument, form) for argument in node.args]
            return scope.add(steps.Broadcast([result], reads, node.op))
        for argument in node.args:  # constants come last, so that their buffers are soon free
            if argument.op != "Duplicate":
                self._value(argument, form)
        reads, writes = [self._value(argument, form) for argument in node.args], [result]
        if node.op in SCRATCH_BYTES:
            writes.append(Value(UINT8, form, UNIT * SCRATCH_BYTES[node.op]))
        return scope.add(steps.Compute(writes, reads, node.op, node.constant, node.mode))

    def _by_way_of_casts(self, node: Node) -> Node:
        """`node` again, by way of a type that the vector unit can rearrange."""
        wide = convert(node, FLOAT16 if node.dtype.itemsize == 1 else INT32)
        back = rounded(wide, "TRUNC" if node.dtype.itemsize == 1 else "NONE", node.dtype)
        self.varies[wide] = self.varies[back] = self.varies[node]
        return back

    def _staged(self, node: Node) -> bool:
        if node.op != "Load" or node.access is None:
            return False
        return isinstance(layout_of(self.cut, node.access, node.dtype.itemsize), Staged)

    def _load(self, node: Node, scope: _Scope) -> Value:
        assert node.access
        for load in scope.loads:
            if load.access == node.access:
                return load.value
        value = Value(node.dtype, layout_of(self.cut, node.access, node.dtype.itemsize))
        value.queue = scope.inward
        scope.loads.append(Transfer([value], (), node.access, again=node in self.loaded))
        self.loaded.add(node)
        return value

    def _reordered(self, source: Value, result: Value, scope: _Scope) -> Value:
        staged = [value.layout for value in (source, result) if isinstance(value.layout, Staged)]
        if staged and staged[0].transposed and not staged[0].packed:
            return scope.add(reordering.Turn([result], [source]))
        key = source.layout, result.layout, source.dtype.itemsize
        if key not in self.tables:
            scratch = 2 if isinstance(result.layout, Lines) else not staged or staged[0].transposed
            writes = [Value(INT32, result.layout) for _ in range(1 + scratch)]
            self.tables[key] = reordering.Tabulate(writes, (), source.layout, key[2])
        reads = [source, self.tables[key].writes[0]]
        return scope.add(reordering.Gather([result], reads, held=scope is self.held))

    def _broadcast_from(self, node: Node, form: Form) -> Value:
        """`node` as a sweep over `form` can read it."""
        own = self._form(node)
        value = self._value(node, own)
        if own is form or own is Form.ROW:
            return value
        blocks = Form.COLUMN_BLOCKS if own is Form.COLUMN else Form.ONE_BLOCK
        scope = self._scope(node, own)
        if (node, blocks) not in scope.known:
            spread = steps.Spread([Value(node.dtype, blocks, 4 * UNIT)], [value])
            scope.known[node, blocks] = scope.add(spread)
        return scope.known[node, blocks]

    def _reduced(self, node: Node, scope: _Scope) -> Value:
        """A reduction within one tile."""
        source, form = self._form(node.args[0], self.reduced_axes), self._form(node)
        if node.dtype is INT32 or (source, form) not in _ALONG_ROWS:
            total = self._start(node, scope)
            self._accumulate(node, total, scope)
            return self._finish(node, total, scope)
        step = reducing.of_rows(node.mode, self._value(node.args[0], source), form)
        return self._finish(node, scope.add(step), scope)

    def _online_maximum(self, node: Node) -> Node | None:
        """If `node` is a softmax's sum that can share the pass of its maximum."""
        top = online.maximum_under(node) if self.cut.streamed else None
        forms = top and (self._form(top.args[0], self.reduced_axes), self._form(top))
        return top if forms in _ALONG_ROWS else None

    def _pass(self, reductions: Sequence[Node]) -> None:
        sums = {top: node for node in reductions if (top := self._online_maximum(node))}
        running = {top: online.RunningSum(self._form(top)) for top in sums}
        reductions = [node for node in reductions if node not in (*sums, *sums.values())]
        for top, state in running.items():
            self.held.steps += state.start()
            x = self._value(top.args[0], self._form(top.args[0], self.reduced_axes))
            self.tile.steps += state.take(x)
        totals = [self._start(node, self.held) for node in reductions]
        for node, total in zip(reductions, totals, strict=True):
            self._accumulate(node, total, self.tile)
        self._close_loops()
        for node, total in zip(reductions, totals, strict=True):
            self.held.known[node, self._form(node)] = self._finish(node, total, self.held)
        for top, state in running.items():
            self.held.known[top, state.form] = self._finish(top, state.top, self.held)
            self.held.steps += state.rescale(state.top)
            self.held.known[sums[top], state.form] = self._finish(sums[top], state.total, self.held)

    def _start(self, node: Node, scope: _Scope) -> Value:
        """The running result, set to the reduction's identity."""
        source, form = self._form(node.args[0], self.reduced_axes), self._form(node)
        if source is not form and form is not Form.ROW:  # the lanes of a call are reduced
            form = Form.COLUMN_LANES if form is Form.COLUMN else Form.ONE_LANES
        return scope.add(reducing.identity(node.mode, Value(node.dtype, form)))

    def _accumulate(self, node: Node, total: Value, scope: _Scope) -> None:
        source = self._value(node.args[0], self._form(node.args[0], self.reduced_axes))
        scope.steps.append(reducing.Accumulate((), [source, total], node.mode))

    def _finish(self, node: Node, total: Value, scope: _Scope) -> Value:
        form = self._form(node)
        if total.layout is not form:
            writes = [Value(node.dtype, form) for _ in range(3 if node.dtype is INT32 else 1)]
            total = scope.add(reducing.Finish(writes, [total], node.mode))
        sent, received = Value(node.dtype, form), Value(node.dtype, Gathered(form))
        sent.queue, received.queue = SEND, RECEIVE
        first = reducing.identity(node.mode, total)
        scope.add(Exchange([sent, received], [total], node.mode, self.exchanges, first))
        self.exchanges += 1
        return total

    def _store(self, access: Access, node: Node) -> None:
        form, layout = form_of(self.cut, access), layout_of(self.cut, access, node.dtype.itemsize)
        whole = any(access.strides[axis] != ZERO for axis in self.inner_axes)
        scope = self.held if self.cut.streamed and not whole else self.tile
        if layout is form:
            value = self._value(node, form)
        elif node.dtype.itemsize in (2, 4):
            value = self._reordered(self._value(node, form), Value(node.dtype, layout), scope)
        else:  # Gather takes 16 and 32 bits, so cast after it
            cast = self._by_way_of_casts(node) if node.op == "Load" else node
            wide = self._value(cast.args[0], form)
            reads = [self._reordered(wide, Value(wide.dtype, layout), scope)]
            result = Value(node.dtype, layout)
            value = scope.add(steps.Compute([result], reads, "Cast", None, cast.mode))
        if value.queue or not any(value in step.writes for step in scope.steps):
            value = scope.add(steps.Move([Value(node.dtype, layout)], [value]))
        value.queue = scope.outward
        scope.stores.append(Transfer((), [value], access))


def _is_movable(node: Node) -> bool:
    """Whether to broadcast its result, rather than compute it again in the larger form."""
    return node.dtype.itemsize in (2, 4) and node.op != "Duplicate"
