"""Cuts sentences into words with the exported file and stock ONNX Runtime: no lodserve here."""

import sys

import numpy as np
import onnxruntime
from lexicon import Lexicon


def main(path: str, sentences: list[str]) -> None:
    lexicon = Lexicon()
    ids = np.array(lexicon.ids("".join(sentences)), np.int64).reshape(-1, 1)
    offsets = np.cumsum([0, *map(len, sentences)], dtype=np.int64)
    session = onnxruntime.InferenceSession(path)
    tags, tag_offsets = session.run(None, {"words": ids, "words.lod0": offsets})
    for sentence, its_tags in zip(sentences, np.split(tags[:, 0], tag_offsets[1:-1]), strict=True):
        print(*lexicon.words(sentence, its_tags.tolist()))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit("usage: segment_onnx.py FILE.onnx SENTENCE...")
    main(sys.argv[1], sys.argv[2:])
