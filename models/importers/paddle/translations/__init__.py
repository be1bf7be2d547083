"""What each of Paddle's op types means in our ops. Importing a module enters its rows."""

from . import (  # noqa: F401
    constants,
    elementwise,
    images,
    indexing,
    linear,
    logic,
    pooling,
    recurrent,
    reductions,
    sequences,
    shapes,
)
