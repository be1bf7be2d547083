"""Records tests/data/paddle_ops/VERSION.jsonl.xz with the Paddle that is installed."""

import sys
from pathlib import Path

import paddle
import paddle_dense_ops  # noqa: F401  (importing these enters their cases)
import paddle_edges  # noqa: F401
import paddle_images  # noqa: F401
import paddle_indexing  # noqa: F401
import paddle_lods  # noqa: F401
import paddle_networks  # noqa: F401
import paddle_sequence_ops  # noqa: F401
from paddle_recorder import record_all

folder = Path(__file__).parent.parent / "data" / "paddle_ops"
sys.exit(record_all(folder / f"{paddle.__version__}.jsonl.xz"))
