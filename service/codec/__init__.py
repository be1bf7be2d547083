"""Requests from bytes and replies to bytes. No number in a tensor becomes a Python object."""
