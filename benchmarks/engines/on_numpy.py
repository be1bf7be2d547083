"""NumPy, where it has a function for the job."""

import numpy as np

VERSION = np.__version__


def expand(arrays, in_model):
    lengths = np.diff(arrays["y.lod0"])
    return {"repeat": lambda: np.repeat(arrays["x"], lengths, axis=0)}
