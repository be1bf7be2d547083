"""Greedy decoding with the step of attention_decoder.py, on the server that `make serve` starts.

python examples/decode_over_http.py [URL]
"""

import sys

import numpy as np

import lodserve
from lodserve import LoDTensor

STEPS = 6


def decode(client: lodserve.Client, source: LoDTensor) -> np.ndarray:
    """The words for each source, as `[sources, STEPS]`."""
    count = len(source.lengths[0])
    hidden = cell = np.zeros((count, 3), "float32")
    words = [np.zeros(count, "int64")]
    for _ in range(STEPS):
        inputs = {"source": source, "word": words[-1], "hidden": hidden, "cell": cell}
        result = client.infer("decoder", inputs)
        hidden, cell = result["next_hidden"], result["next_cell"]
        words.append(result["probabilities"].data.argmax(axis=1))
    return np.stack(words[1:], axis=1)


def main(url: str) -> None:
    rows = np.random.default_rng(2).standard_normal((12, 4), "float32")
    try:
        with lodserve.Client(url) as client:
            print(decode(client, LoDTensor(rows, lengths=[7, 1, 4])))
    except lodserve.ServerError as error:
        sys.exit(f"{error}\nStart the server with `make serve`.")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000")
