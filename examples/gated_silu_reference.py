"""What the operator in gated_silu/ must compute, for `tiler audit --reference`."""

import numpy as np


def reference(gate, up, beta):
    return gate / (1 + np.exp(-beta * gate)) * up
