"""The STFT's tensors, and the three phases that move their values in a full run."""

from math import log2, sqrt
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cost_models.ops import round_up
from tiler.kernels.matmul.product import Product, Source
from tiler.kernels.stft.problem import FLOAT, Stft, dft_plan
from tiler.kernels.stft.shares import Rounds, Share
from tiler.machine import Buffer, Machine
from tiler.modelling.dtypes import DTYPES
from tiler.modelling.structs import Fields

Array = NDArray[Any]
COMPLEX = DTYPES["complex64"]


class Tensors:
    def __init__(self, machine: Machine, p: Stft, f: Fields) -> None:
        self._p, self._f, self._machine = p, f, machine
        self.x = machine.input("x", p.batch * p.length, COMPLEX)
        tolerance = 2e-5 * sqrt(p.n_fft) * p.scale
        self.y = machine.output(
            "y", p.outputs, COMPLEX, self._reference, tolerance=tolerance, tracked=False
        )
        plan, frames = 2 * p.n_fft * p.pitch, 2 * p.batch * p.frames * p.pitch
        machine.footprint_bytes += 4 * (plan + frames + 4 * p.outputs)
        machine.spend(plan / 150 + 8 * p.n_fft + p.outputs * (8 + log2(p.n_fft)) / 400)
        self._plan = dft_plan(p.n_fft) if machine.computes and p.pitch < 2**16 else np.empty(0)

    def _windows(self, samples: Array, width: int) -> Array:
        return sliding_window_view(samples, width, axis=-1)[..., :: self._p.hop, :]

    def _reference(self) -> Array:
        p = self._p
        frames = self._windows(self.x.values.reshape(p.batch, -1), p.n_fft).astype(np.complex128)
        return np.fft.fft(frames).transpose(0, 2, 1) * p.scale

    def split(self, share: Share, item: int) -> Array:
        """The real and the imaginary plane of a core's frames, chunk by chunk."""
        p, f, n = self._p, self._f, len(share.frames)
        planes = np.full((2, n, p.pitch), np.nan, np.float32)
        start, chunks = item * p.length + share.frames.start * p.hop, f["nFactorUbLoop"]
        for chunk in range(chunks):
            at = chunk * f["nFactorUbFormer"]
            size = f["nFactorUbTail" if chunk == chunks - 1 else "nFactorUbFormer"]
            samples = self._windows(self.x.memory[start + at :], size)[:n]
            planes[:, :, at : at + size] = samples.real, samples.imag
        return planes

    def multiply(self, share: Share, product: Product, planes: Array) -> Array:
        """`products[i, j]` is plane `i` of the plan times plane `j` of the frames."""
        rows = self._plan[:, share.rows.start : share.rows.stop]
        products = np.full((2, 2, len(share.rows), len(share.frames)), np.nan, np.float32)
        for i, j in np.ndindex(2, 2):
            product.run(Source(rows[i]), Source(planes[j]), c=products[i, j])
        return products

    def combine(
        self, share: Share, item: int, products: Array, rounds: Rounds, buffers: list[Buffer]
    ) -> None:
        p, f = self._p, self._f
        y = self.y.values.reshape(p.batch, p.n_fft, p.frames)[item]
        y = y[share.rows.start : share.rows.stop, share.frames.start : share.frames.stop]
        width, padded = rounds.width, round_up(rounds.width, 8)
        for top in range(0, len(share.rows), rounds.rows):
            for left in range(0, len(share.frames), width):
                parts = products[:, :, top : top + rounds.rows, left : left + width]
                rows = parts.shape[2]
                rr, ri, ir, ii = (
                    b.view(FLOAT, rows * padded).reshape(rows, -1) for b in buffers[:4]
                )
                (rr[:, :width], ri[:, :width]), (ir[:, :width], ii[:, :width]) = parts
                result = buffers[4].view(COMPLEX, rows * padded).reshape(rows, -1)
                result.real, result.imag = rr - ii, ri + ir
                if f["normalized"]:
                    result.view(np.float32)[:] *= np.float32(f["rootNfft"])
                y[top : top + rows, left : left + width] = result[:, :width]
        self.y.mark_covered()  # the shares are shown to cover it
