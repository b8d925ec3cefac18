"""The native call, with the parts of it that no framework's bridge is needed for."""

from __future__ import annotations

from . import _core
from ._devices import ANY
from ._errors import Error, InvalidArgumentError, error_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._binding import Binder, Kwargs, Values
    from ._types import OpenPlugin

ANYWHERE = ANY, 0


def items_of(value: Any) -> list[Any] | tuple[Any, ...]:
    return value if isinstance(value, list | tuple) else [value]


def _arrays_in(values: Values) -> list[Any]:
    from ._frameworks import is_numpy_scalar

    items = [item for value in values for item in items_of(value)]
    return [item for item in items if hasattr(item, "__dlpack__") and not is_numpy_scalar(item)]


class NativeOp(_core.Op):
    """A subclass that is tracked adds `_call_watched` and `_call_with_gradients`."""

    def __init__(
        self,
        plugin: OpenPlugin,
        name: str,
        device: tuple[int, int] = ANYWHERE,
        stream: int | None = None,
        is_tracked: bool = False,
    ) -> None:
        super().__init__(plugin._handle, name, device, stream, is_tracked)
        self.name = name
        self._plugin = plugin
        self._device = device
        self._stream = stream
        self._is_tracked = is_tracked
        self._is_placed = device != ANYWHERE or stream is not None
        self._known_binder: Binder | None = None

    @property
    def _binder(self) -> Binder:
        if self._known_binder is None:
            from ._binding import Binder

            self._known_binder = Binder(self._plugin.name, self._plugin._info(self.name))
        return self._known_binder

    def _call_with(self, values: Values) -> Any:
        return self._binder.by_position(self)(*values)

    def _call_with_seed(self, args: Values, kwargs: Kwargs) -> Any:
        from ._frameworks import of

        binder = self._binder
        assert binder.seed is not None
        values = list(binder.bind(args, kwargs))
        arrays = _arrays_in(tuple(values))
        seed = of(type(arrays[0])).draw_seed(arrays[0], self._stream) if arrays else None
        if seed is None:
            raise binder.refusal(binder.seed, "is missing. Pass one int64 on the op's device")
        values[binder.seed] = seed
        return self._call_with(tuple(values))

    def _keep_for_stream(self, args: Values, kwargs: Kwargs) -> None:
        from ._frameworks import of

        assert self._stream is not None
        for array in _arrays_in((*args, *kwargs.values())):
            of(type(array)).keep_for_stream(array, self._stream)

    def _cannot_pass(
        self, args: Values, kwargs: Kwargs, which: int | str | None, cause: Exception | None
    ) -> Any:
        """For a position or keyword whose value is no plain one, or None for too many."""
        if isinstance(cause, Error):
            raise cause
        binder = self._binder
        if which is None or (isinstance(which, int) and which >= len(binder.names)):
            raise InvalidArgumentError(
                f"{binder.title}: takes at most {len(binder.names)} arguments. "
                f"Its schema is {binder.info.schema}"
            )
        values = binder.bind(args, kwargs)
        place = which if isinstance(which, int) else binder.names.index(which)
        if (signed := binder.with_signed_seeds(values))[place] is not values[place]:
            return self._call_with(signed)
        return self._serve_odd_value(values, place, cause)

    def _serve_odd_value(self, values: Values, place: int, cause: Exception | None) -> Any:
        reason = str(cause).partition("\n")[0]
        raise self._binder.refusal(place, f"cannot be passed: {reason}") from cause

    def _cannot_allocate(self, status: int, message: str, cause: BaseException) -> None:
        # Programs catch PyTorch's own error to try a smaller batch.
        if not isinstance(cause, Exception) or type(cause).__name__ == "OutOfMemoryError":
            raise cause
        reason = str(cause).partition("\n")[0]
        raise error_for(status, f"{message}: {reason}", None) from cause
