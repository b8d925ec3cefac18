"""One op of a plugin as PyTorch custom ops: a form that writes, and a form that returns.

PyTorch takes gradients only for ops that write nothing, so both are needed.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ._autograd import Recorder, Values
from ._errors import InvalidArgumentError
from ._op import DivertedOp, Op
from ._op_info import ArgInfo, is_made_to_return
from ._plugin import Plugin
from ._torch_hooks import is_lazy, note_written, tensors_in
from ._torch_schemas import Named, OutputType, as_dtype, has_tensors, schema

# PyTorch's kernels for these fail for an op that writes, and make zeros that are not contiguous.
_LAZY_KEYS = "Negative", "Conjugate", "ZeroTensor"


def _device_of(named: Named) -> Any:
    devices = [tensor.device for value in named.values() for tensor in tensors_in(value)]
    return devices[0]


def _unknown_scalar(kind: str) -> Any:
    shapes = torch.library.get_ctx()._shape_env
    return getattr(shapes, f"create_unbacked_sym{kind}")()


class Form:
    """One custom op. Its kernels work with values in the order of the plugin's schema."""

    def __init__(
        self,
        op: Op,
        recorder: Recorder,
        name: str,
        positional: list[ArgInfo],
        keywords: list[ArgInfo],
        returns_outputs: bool,
    ) -> None:
        info = recorder.binder.info
        self.name, self.recorder, self._op = name, recorder, op
        self._returns_outputs = returns_outputs
        self._has_tensors = has_tensors(positional + keywords)
        self._positional = [arg.name for arg in positional]
        self._keywords = [arg.name for arg in keywords]
        self._defaults = {arg.name: arg.default for arg in info.args}
        self._dtype_names = [arg.name for arg in info.args if arg.type == "dtype"]
        self._outputs = [OutputType(output, info) for output in info.outputs] * returns_outputs
        optional = {arg.name for arg in info.args if arg.optional}
        returns = ["Tensor" + "?" * (output.name in optional) for output in self._outputs]
        self._schema = schema(name, positional, keywords, [*returns, *filter(None, [info.result])])
        # Whether the dispatcher's arguments are the plugin's as they come, which is the quick way.
        self._is_in_order = self._positional == recorder.binder.names[
            : len(positional)
        ] and not any(arg.keyword_only for arg in positional)
        self.overload: Any = None

    def define(self, library: Any) -> None:
        library.define(self._schema, tags=torch.Tag.pt2_compliant_tag)
        library.impl(
            self.name,
            self._kernel if self._has_tensors else self._placed_kernel,
            "CompositeExplicitAutograd",
        )
        library.impl(self.name, self._autograd_kernel(), "Autograd")
        for key in _LAZY_KEYS:
            library.impl(self.name, self._resolving_kernel, key)
        torch.library.register_fake(
            f"{library.ns}::{self.name}", partial(Form._fake_kernel, self), lib=library
        )
        packet, _, overload = self.name.partition(".")
        self.overload = getattr(
            getattr(getattr(torch.ops, library.ns), packet), overload or "default"
        )

    def call(self, named: Named) -> Any:
        named = {**named, **{name: as_dtype(named[name]) for name in self._dtype_names}}
        return self.overload(
            *[named[name] for name in self._positional],
            **{name: named[name] for name in self._keywords},
        )

    def run_below_autograd(self, values: Values) -> Any:
        named = dict(zip(self.recorder.binder.names, values, strict=True))
        with torch._C._AutoDispatchBelowAutograd():
            results = self.call(named)
        return results if self._returns_outputs else with_outputs(self.recorder, named, results)

    def _named(self, args: Values, kwargs: Named) -> Named:
        return {**self._defaults, **dict(zip(self._positional, args, strict=False)), **kwargs}

    def _own_results(self, results: Any) -> Any:
        info = self.recorder.binder.info
        if self._returns_outputs or not info.outputs:
            return results
        return results[-1] if info.result else None

    def _autograd_kernel(self) -> Callable[..., Any]:
        """It runs a plain call itself, without a second dispatch."""
        binder = self.recorder.binder
        op = DivertedOp(self._op._plugin, self._op.name)
        op.divert = lambda args, kwargs: self.recorder.record(
            binder.bind(args, kwargs), self.run_below_autograd
        )

        def rearranging(*args: Any, **kwargs: Any) -> Any:
            return self._own_results(
                op._call(*binder.split(tuple(self._named(args, kwargs).values())))
            )

        def returning_nothing(*args: Any) -> None:
            op(*args)

        if self._keywords or not self._is_in_order:
            return rearranging
        if self._returns_outputs or not binder.outputs:
            return op
        return rearranging if binder.info.result else returning_nothing

    def _kernel(self, /, *args: Any, **kwargs: Any) -> Any:
        binder = self.recorder.binder
        values = tuple(self._named(args, kwargs).values())
        results = binder.run(values)
        if torch.is_inference_mode_enabled():  # which skips the autograd kernel
            for place in binder.written:
                note_written(values[place])
        return self._own_results(results)

    def _resolving_kernel(self, /, *args: Any, **kwargs: Any) -> Any:
        """Passes plain copies of lazy tensors, and copies back those that the op writes."""
        binder = self.recorder.binder
        written: list[tuple[torch.Tensor, torch.Tensor]] = []

        def resolve(name: str, value: Any) -> Any:
            if isinstance(value, list):
                return [resolve(name, item) for item in value]
            if not (isinstance(value, torch.Tensor) and is_lazy(value)):
                return value
            if binder.names.index(name) not in binder.written:
                return value.clone()
            if value._is_zerotensor():
                raise InvalidArgumentError(
                    f"{binder.title}: {name!r} cannot be passed: it has no memory"
                )
            written.append((value, value.clone()))
            return written[-1][1]

        named = self._named(args, kwargs)
        results = self.call({name: resolve(name, value) for name, value in named.items()})
        for view, copy in written:
            view.copy_(copy)
        return results

    def _placed_kernel(self, /, *args: Any, on: torch.device, **kwargs: Any) -> Any:
        stream = torch.cuda.current_stream(on) if on.type == "cuda" else None
        named = self._named(args, kwargs)
        for output in self._outputs:
            named[output.name] = None if output.is_deferred else output.make(named, on)
        return self._own_results(self._op.on(on, stream=stream)(**named))

    def _fake_kernel(self, /, *args: Any, **kwargs: Any) -> Any:
        device = None if self._has_tensors else kwargs.pop("on")
        named = self._named(args, kwargs)
        results = [output.make(named, device or _device_of(named)) for output in self._outputs]
        if kind := self.recorder.binder.info.result:
            results.append(_unknown_scalar(kind))
        return tuple(results) if len(results) > 1 else results[0] if results else None


def with_outputs(recorder: Recorder, named: Named, scalar: Any) -> Any:
    """What the op returns, after the form that writes has run."""
    info = recorder.binder.info
    results = [named[output.name] for output in info.outputs] + ([scalar] if info.result else [])
    return tuple(results) if len(results) > 1 else results[0] if results else None


class CustomOp:
    def __init__(self, plugin: Plugin, name: str) -> None:
        op = plugin.op(name)
        self._recorder = recorder = Recorder(op)
        info = recorder.binder.info
        self._title = recorder.binder.title
        self._outputs = [OutputType(output, info) for output in info.outputs]
        outputs = [info.args[place] for place in recorder.binder.outputs]
        inputs = [arg for arg in info.args if arg not in outputs]
        self._returning: Form | None = None
        if outputs and is_made_to_return(info):
            self._returning = Form(op, recorder, name, inputs, [], True)
            self._writing = Form(op, recorder, f"{name}.out", inputs, outputs, False)
        else:
            self._writing = Form(op, recorder, name, info.args, [], False)
            if outputs:
                self._returning = Form(op, recorder, f"{name}_returning", inputs, [], True)
        self.forms = [form for form in (self._returning, self._writing) if form is not None]

    def call(self, args: Values, kwargs: Named) -> Any:
        """As the op is called from Python. torch.compile traces this."""
        binder = self._recorder.binder
        named = dict(zip(binder.names, binder.bind(args, kwargs), strict=True))
        missing = [output for output in self._outputs if named[output.name] is None]
        if self._returning is not None and len(missing) == len(self._outputs):
            return self._returning.call(named)
        for output in missing:
            if output.is_deferred:
                raise InvalidArgumentError(
                    f"{self._title}: to be traced, pass {output.name!r} too, or no output"
                )
            named[output.name] = output.make(named, _device_of(named))
        return with_outputs(self._recorder, named, self._writing.call(named))
