"""What each of Paddle's op types means in our ops. Importing a module enters its rows."""

from . import constants, elementwise, images, linear, pooling, reductions, sequences, shapes  # noqa: F401
