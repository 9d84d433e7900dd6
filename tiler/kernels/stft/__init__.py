from tiler.kernels.kernel import Host, Kernel
from tiler.kernels.matmul.rules import CHOICES
from tiler.kernels.stft.model import model, read
from tiler.kernels.stft.problem import STRUCT, Stft, dft_plan
from tiler.kernels.stft.replay import replay
from tiler.modelling.values import boolean_attr, integer_attr

__all__ = ["KERNEL", "dft_plan"]
from tiler.modelling.sharing import Sharing

KERNEL = Kernel(
    name="stft",
    summary="the two-sided short-time Fourier transform of a complex [batch, length] signal",
    families=("ascend910b", "ascend910_93"),
    dtypes=("complex64",),
    attrs={
        "n_fft": integer_attr("samples in a frame", least=1, index=5),
        "hop_length": integer_attr("samples from one frame's start to the next", least=1, index=0),
        "normalized": boolean_attr("the result is divided by sqrt(n_fft)", index=2),
    },
    choices={
        "cores": "block_dim: cube cores, each of which comes with two vector cores",
        "batch_cores": "batchCoreNum: vector cores along the batch",
        "row_cores": "matmulMCoreNum: vector cores along the frequencies",
        "frames": "matmulNCoreFactor: frames on each core but the tail core",
        "chunk": "nFactorUbFormer: samples of a frame that are moved at a time",
        "mask": "maskUBSize: bytes of the gather table, which also sizes the output buffers",
        **CHOICES,
    },
    examples=[
        {
            "soc": "Ascend910B2",
            "shape": [4, 16000],
            "dtype": "complex64",
            "attrs": {"n_fft": 400, "hop_length": 160},
        }
    ],
    problem=Stft.of,
    struct=STRUCT,
    model=model,
    read=read,
    replay=replay,
    slack=0.045,
    sharing=Sharing(least=1),
    on_cube_cores=True,
    host=Host(
        # The plan holds float32 values, which the vendor's OpDef declares as complex64.
        # The kernel never reads a window.
        dtypes=lambda _, **__: {("Input", 1): ("float32", "complex64"), ("Input", 2): ()},
        fixed_attrs={3: False, 4: True},  # onesided and return_complex
        ignored_attrs=(1,),  # win_length: a window is part of the plan
    ),
)
