"""Sum pooling for Triton's Python back end."""

import numpy as np
import triton_python_backend_utils as triton


class TritonPythonModel:
    def execute(self, requests):
        responses = []
        for request in requests:
            x = triton.get_input_tensor_by_name(request, "x").as_numpy()[0]
            offsets = triton.get_input_tensor_by_name(request, "x.lod0").as_numpy()[0]
            sums = np.add.reduceat(x, offsets[:-1])
            responses.append(triton.InferenceResponse([triton.Tensor("out", sums[None])]))
        return responses
