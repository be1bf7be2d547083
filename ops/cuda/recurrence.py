"""Recurrences over whole sequences: in one launch where that pays, else step by step."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..arrays import Array
from ..lod import Level
from ..primitives import ACTIVATION_CODES, GRUCell, LSTMCell, Projection, RNNCell
from .device import Device, Grid
from .launch import ceil_div, scalar_module, tiles
from .reduction import longest_of
from .transfer import offsets_of

GROUP = 8  # as in resident.cu
COUNTER_STRIDE = 16


def lstm(
    device: Device,
    x: Array,
    level: Level,
    cell: LSTMCell,
    h_0: Array | None,
    c_0: Array | None,
    reverse: bool,
    want_cells: bool,
    projection: Projection | None,
) -> tuple[Array, Array | None]:
    width, state_width = x.shape[1] // 4, cell.weight.shape[0]
    hiddens = device.xp.empty((len(x), state_width), x.dtype)
    cells = device.xp.empty((len(x), width), x.dtype) if want_cells else None
    if not (x.size or hiddens.size):
        return hiddens, cells
    run = _Run(device, x, level, reverse, width)
    if not projection and run.resident("resident_lstm", 1, *_coded(cell), h_0, c_0, hiddens, cells):
        return hiddens, cells
    module, settings = scalar_module("steps", x), _coded(cell[1:])
    h, c = run.state(h_0, state_width), run.state(c_0, width)
    shown, recorded = (device.xp.empty(c.shape, c.dtype), None) if projection else (h, hiddens)
    for live, place in run.steps():
        product = device.matmul(h[:live], cell.weight)
        arguments = *place, product, *settings, shown, c, recorded, cells
        device.launch(module, "lstm_step", tiles(device, live, width), *arguments)
        if projection:
            product = device.matmul(shown[:live], projection.weight)
            without_x = None, *place[1:-1], state_width
            arguments = *without_x, product, None, *_coded(projection[1:]), h, hiddens
            device.launch(module, "rnn_step", tiles(device, live, state_width), *arguments)
    return hiddens, cells


def rnn(
    device: Device, x: Array, level: Level, cell: RNNCell, h_0: Array | None, reverse: bool
) -> Array:
    width = x.shape[1]
    hiddens: Array = device.xp.empty(x.shape, x.dtype)
    if not hiddens.size:
        return hiddens
    run = _Run(device, x, level, reverse, width)
    module, h = scalar_module("steps", x), run.state(h_0, width)
    for live, place in run.steps():
        product = device.matmul(h[:live], cell.weight)
        arguments = *place, product, *_coded(cell[1:]), 0.0, h, hiddens
        device.launch(module, "rnn_step", tiles(device, live, width), *arguments)
    return hiddens


def gru(
    device: Device, x: Array, level: Level, cell: GRUCell, h_0: Array | None, reverse: bool
) -> Array:
    width = x.shape[1] // 3
    hiddens: Array = device.xp.empty((len(x), width), x.dtype)
    if not hiddens.size:
        return hiddens
    run = _Run(device, x, level, reverse, width)
    if not run.resident("resident_gru", 2, *_coded(cell), h_0, hiddens):
        h = run.state(h_0, width)
        for live, place in run.steps():
            _advance_gru(device, place, cell, h[:live], hiddens)
    return hiddens


def gru_step(device: Device, x: Array, h: Array, cell: GRUCell) -> tuple[Array, Array, Array]:
    hidden = device.xp.empty(h.shape, x.dtype)
    return hidden, *_advance_gru(device, (x, None, None, False, 0, *h.shape), cell, h, hidden)


def _advance_gru(
    device: Device, place: tuple[Any, ...], cell: GRUCell, h: Array, hiddens: Array
) -> tuple[Array, Array]:
    """One step at `place`, the STEP_PARAMETERS of steps.cu. Gives the reset state and the gates."""
    live, width = h.shape
    module, grid, settings = scalar_module("steps", h), tiles(device, live, width), _coded(cell[2:])
    gates, reset_h = device.xp.empty((live, 3 * width), h.dtype), device.xp.empty(h.shape, h.dtype)
    product = device.matmul(h, cell.gate_weight)
    device.launch(module, "gru_open", grid, *place, product, *settings, h, gates, reset_h)
    product = device.matmul(h if cell.reset_after else reset_h, cell.candidate_weight)
    device.launch(module, "gru_close", grid, *place, product, *settings, h, gates, hiddens)
    return reset_h, gates


def _coded(fields: tuple[Any, ...]) -> list[Any]:
    return [ACTIVATION_CODES[field] if isinstance(field, str) else field for field in fields]


class _Run:
    """One pass over a batch. Sequences go longest first, so the live ones are always a prefix."""

    def __init__(self, device: Device, x: Array, level: Level, reverse: bool, width: int) -> None:
        self._device, self._x, self._level, self._width = device, x, level, width
        self._reverse = reverse
        self._offsets = offsets = offsets_of(device, level)
        if "cuda order" not in level.derived:
            level.derived["cuda order"] = (offsets[:-1] - offsets[1:]).argsort()
        self._order = level.derived["cuda order"]

    def resident(self, kernel: str, products: int, *arguments: Any) -> bool:
        """Do it all in one launch, unless the weights do not fit or cuBLAS would be faster.

        `products` is how many a step takes when it is done by cuBLAS.
        """
        device, x, level, width = self._device, self._x, self._level, self._width
        tuning = device.tuning
        layout = self._teams(kernel)
        if layout is None:
            return False
        teams, grid = layout
        longest = longest_of(level)
        resident_us = max(longest, len(x) / (GROUP * teams)) * tuning.resident_step_us
        launches_us = longest * 2 * products * tuning.launch_us
        if resident_us > max(launches_us, x.size * width / tuning.products_per_us):
            return False
        mailboxes = device.xp.empty((teams, 2, width, GROUP), x.dtype)
        counters = device.xp.zeros((teams, COUNTER_STRIDE), np.uint64)
        batch = x, self._offsets, self._order, level.count, self._reverse, width
        module = scalar_module("resident", x)
        device.launch(module, kernel, grid, *batch, mailboxes, counters, *arguments)
        return True

    def _teams(self, kernel: str) -> tuple[int, Grid] | None:
        """The number of teams and their grid, with as few blocks to a team as will hold it."""
        device, x, width = self._device, self._x, self._width
        threads, gates = device.tuning.threads, x.shape[1] // width
        units = min(device.tuning.units, threads // GROUP)
        while units:
            # The state, the partial sums and the weights of a Team.
            numbers = width * GROUP + gates * GROUP * (threads + units) + gates * width * units
            shared_bytes, blocks = numbers * x.itemsize, ceil_div(width, units)
            room = device.resident_blocks(
                scalar_module("resident", x), kernel, threads, shared_bytes
            )
            if teams := min(room // blocks, ceil_div(self._level.count, GROUP)):
                return teams, Grid(teams * blocks, (units, threads // units), shared_bytes)
            units //= 2
        return None

    def state(self, initial: Array | None, width: int) -> Array:
        """A state to update in place, with a row for each sequence in order."""
        shape = (self._level.count, width)
        state: Array = (
            self._device.xp.zeros(shape, self._x.dtype) if initial is None else initial[self._order]
        )
        return state

    def steps(self) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """For each step, the number of live sequences and the STEP_PARAMETERS of steps.cu."""
        ended = np.bincount(self._level.lengths).cumsum()[:-1]
        sequences = self._x, self._offsets, self._order, self._reverse
        for step, live in enumerate((self._level.count - ended).tolist()):
            yield live, (*sequences, step, live, self._width)
