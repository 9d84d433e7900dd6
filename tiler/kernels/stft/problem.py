"""What an STFT is asked to do, its struct, and the plan that the kernel multiplies by."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import Int, maximum, round_up
from tiler.errors import InvalidRequest
from tiler.kernels.matmul.problem import FRACTAL, MAX_ROW, Blocking, Matmul
from tiler.kernels.matmul.problem import STRUCT as CUBE_TILING
from tiler.modelling.dtypes import DTYPES, DType
from tiler.modelling.structs import Struct, f32, u32
from tiler.modelling.values import Shape, count_elements, parse_integer

PRODUCTS = 4  # real and imaginary plan, by real and imaginary frames
TILING_KEY = 2
FLOAT = DTYPES["float32"]
MAX_N_FFT = MAX_ROW // FRACTAL * FRACTAL
# For a core with full or tail rows, and full or tail frames.
MATMULS = tuple(f"mm{i}TilingData" for i in range(4))

PLAN_FIELDS = (
    *("oneRowLen", "totalLine", "tailLine", "ubMaxLine", "totalInCol", "tailInCol"),
    *("tailBlockIdx", "batch", "matmulM", "matmulN"),
)
STRUCT = Struct(
    "STFTGeneralizedTilingData",
    {
        **dict.fromkeys(("tilingKey", "batch", "inputSize", "nfft", "nfftAlign", "hopLength"), u32),
        **dict.fromkeys(("matmulM", "matmulN", "normalized"), u32),
        "rootNfft": f32,
        **dict.fromkeys(("copyUBSize", "splitWindowSkipNum", "maskUBSize"), u32),
        **{
            axis + part: u32
            for axis in ("batch", "matmulM", "matmulN")
            for part in ("CoreNum", "CoreFactor", "TailCoreNum")
        },
        **dict.fromkeys(("nFactorUbFormer", "nFactorUbTail", "nFactorUbLoop", "usedCoreNum"), u32),
        **dict.fromkeys(MATMULS, CUBE_TILING),
        "planTilingData": Struct("STFTPlanTilingData", dict.fromkeys(PLAN_FIELDS, u32)),
    },
)


class Stft(NamedTuple):
    batch: int
    length: int
    n_fft: int
    hop: int
    normalized: bool
    frames: int
    pitch: int  # of the plan's rows and of the stored frames
    # Set only to score someone else's tiling whose four matmuls differ: the pair of products that
    # each cube core runs.
    turns: frozenset[tuple[tuple[int, int, Blocking], ...]] = frozenset()

    @classmethod
    def of(
        cls, shape: Shape, dtype: DType, n_fft: int, hop_length: int, normalized: bool
    ) -> "Stft":
        if len(shape) > 2:
            raise InvalidRequest("shape", f"stft takes [batch, length], not {list(shape)}")
        count_elements(shape)
        batch, length = (1, *shape)[-2:]
        if length < n_fft:
            raise InvalidRequest(
                "attrs.n_fft",
                f"{n_fft} is more than the length, {length}, so there is no frame; "
                "the kernel does not pad, so pad the signal first",
            )
        frames = maximum(length - n_fft, 0) // hop_length + 1
        return cls(batch, length, n_fft, hop_length, normalized, frames, round_up(n_fft, FRACTAL))

    @property
    def outputs(self) -> int:
        return self.batch * self.n_fft * self.frames

    @property
    def scale(self) -> float:
        return float(self.n_fft**-0.5) if self.normalized else 1.0

    def product(self, m: Int, n: Int) -> Matmul:
        """`m` rows of the plan times `n` frames."""
        padding = self.pitch - self.n_fft
        return Matmul(m, n, self.n_fft, FLOAT, transpose_b=True, mdl=False, padding=padding)


def dft_plan(n_fft: int) -> NDArray[np.float32]:
    """The kernel's `window` input: float32 `[2, n_fft, P]`, with `P` the next multiple of 16.

    `plan[0, f, t]` and `plan[1, f, t]` are the real and imaginary parts of
    `exp(-2j * pi * f * t / n_fft)`, and 0 from column `n_fft` on. To apply a window function,
    multiply it into the columns: `plan[..., :n_fft] *= window`.
    """
    n_fft = parse_integer(n_fft, "n_fft", 1)
    if n_fft > MAX_N_FFT:
        raise InvalidRequest("n_fft", f"the kernel takes at most {MAX_N_FFT}, not {n_fft}")
    times = np.arange(n_fft)
    angles = times * (-2 * np.pi / n_fft)
    turn = np.array([np.cos(angles), np.sin(angles)], np.float32)
    plan = np.zeros((2, n_fft, round_up(n_fft, FRACTAL)), np.float32)
    for frequency in range(n_fft):  # row by row, to need no more memory than the plan
        plan[:, frequency, :n_fft] = turn[:, times * frequency % n_fft]
    return plan
