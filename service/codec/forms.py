"""Remembers what was made of a small request, for others that differ from it in numbers alone.

A client sends the same fields every time, and validating them costs more than reading a small
tensor does.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Protocol, TypeVar

from .document import Cutout
from .source import Source
from .tensors import WrittenTensor

_MOST_FORMS = 256
_LONGEST_BODY = 1 << 16  # a form keeps the request that it was made from


class Form(Protocol):
    """A request that has been validated, but for the arrays of its tensors."""

    @property
    def tensors(self) -> Iterable[WrittenTensor]: ...


AnyForm = TypeVar("AnyForm", bound=Form)

# By a request's frame: its arrays that are no tensor's numbers or offsets, such as a shape.
_fixed_arrays: dict[Hashable, list[int]] = {}
_forms: dict[Hashable, Any] = {}


def form_of(
    cutout: Cutout, owner: Hashable, make: Callable[[dict[str, Any], Source, Any], AnyForm]
) -> AnyForm:
    """`make(document, source, owner)`, for this request or for an earlier one like it."""
    source = cutout.source
    if len(source.text) > _LONGEST_BODY:
        return make(cutout.parse(), source, owner)
    frame = make, owner, id(source.settings), cutout.frame
    fixed = _fixed_arrays.get(frame)
    form: AnyForm | None = None if fixed is None else _forms.get(_key(frame, fixed, cutout))
    if form is None:
        form = make(cutout.parse(), source, owner)
        free = {number for tensor in form.tensors for number in tensor.array_numbers}
        if len(_forms) >= _MOST_FORMS:
            _forms.clear()
            _fixed_arrays.clear()
        fixed = _fixed_arrays[frame] = [n for n in range(len(cutout.arrays)) if n not in free]
        _forms[_key(frame, fixed, cutout)] = form
    return form


def _key(frame: Hashable, fixed: list[int], cutout: Cutout) -> Hashable:
    return (frame, *[(n, cutout.arrays[n].text) for n in fixed]) if fixed else frame
