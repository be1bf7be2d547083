"""Streams a table through a model. Its modules need pyarrow, which is an extra."""
