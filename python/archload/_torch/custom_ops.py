"""One op of a plugin in torch.ops.NAMESPACE: a form that writes, and a form that returns.

Each is made of other ops, so rules and exported programs can name it, and a compiled graph holds
only the host's kernel.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from .._binding import Kwargs, Values, as_results
from .._errors import InvalidArgumentError
from .._native_op import NativeOp
from .._op_info import ArgInfo
from .._types import OpenPlugin
from .calls import Caller, is_for_the_dispatcher
from .gradients import FindOp
from .kernels import Kernels
from .outputs import as_dtype, device_of, outputs_of
from .schemas import safe_name, schema

# torch.func must meet an autograd.Function before it meets an op.
_KEYS = "CompositeImplicitAutograd", "FuncTorchDynamicLayerFrontMode"
# PyTorch's kernels for these fail for an op that writes, and make zeros that are not contiguous.
_LAZY_KEYS = "Negative", "Conjugate", "ZeroTensor"


class Body(NativeOp):
    """What both forms do. A plain call runs at once, and any other reaches the host's kernel."""

    def __init__(self, plugin: OpenPlugin, name: str) -> None:
        super().__init__(plugin, name, is_tracked=True)
        self.run = self._binder.by_position(self)

    def attach(self, kernels: Kernels, find_op: FindOp) -> None:
        self._kernels = kernels
        self._caller = Caller(self._binder, find_op)
        untracked = self._binder.by_position(NativeOp(self._plugin, self.name))
        self._call_with_gradients = self._caller.recorder.route(untracked)

    def run_on(self, on: torch.device, values: Values) -> Any:
        if on.type == "cuda" and on.index is None:
            on = torch.device("cuda", torch.cuda.current_device())
        return self._caller.call(values, partial(self._kernels.run, on=on), on)

    def _call_watched(self, args: Values, kwargs: Kwargs) -> Any:
        return self._caller.call(self._binder.bind(args, kwargs), self._kernels.run)

    def _serve_odd_value(self, values: Values, place: int, cause: Exception | None) -> Any:
        if is_for_the_dispatcher(values[place]):
            return self._caller.call(values, self._kernels.run)
        return super()._serve_odd_value(values, place, cause)


class Form:
    """One custom op, whose arguments are some of the plugin's, in an order of its own."""

    def __init__(
        self, body: Body, name: str, positional: list[int], keywords: list[int], returns: bool
    ) -> None:
        binder = body._binder
        self.name, self._body, self._binder, self._returns = name, body, binder, returns
        self._positional = positional
        self._keywords = {safe_name(binder.names[place], True): place for place in keywords}
        passed = [place for place in positional + keywords if place != binder.seed]
        self._takes_device = not any(place in binder.tensors for place in passed)
        # Whether the dispatcher's arguments are the plugin's as they come, which is the quick way.
        self._is_in_order = positional == list(range(min(len(positional), binder.most)))
        self.overload: Any = None

    def define(self, library: Any) -> None:
        binder = self._binder
        args = list(binder.info.args)
        if binder.seed is not None:
            drawn = {"optional": True, "required": False, "default": None}
            args[binder.seed] = ArgInfo(**vars(args[binder.seed]) | drawn)
        tensors = ["Tensor" + "?" * args[place].optional for place in binder.outputs]
        text = schema(
            self.name,
            [args[place] for place in self._positional],
            [args[place] for place in self._keywords.values()],
            self._takes_device,
            [*tensors * self._returns, *filter(None, [binder.info.result])],
        )
        tags = [torch.Tag.nondeterministic_seeded] * binder.info.random
        library.define(text, tags=[torch.Tag.pt2_compliant_tag, *tags])
        for key in _KEYS:
            library.impl(self.name, self._kernel, key)
        for key in _LAZY_KEYS:
            library.impl(self.name, torch.library.fallthrough_kernel, key)
        packet, _, overload = self.name.partition(".")
        self.overload = getattr(
            getattr(getattr(torch.ops, library.ns), packet), overload or "default"
        )
        if binder.parsed["must_be_kept"]:
            torch.fx.node.has_side_effect(self.overload)

    def call(self, values: Values) -> Any:
        keywords = {name: values[place] for name, place in self._keywords.items()}
        if self._takes_device:
            keywords["on"] = device_of(values)
        return self.overload(*[values[place] for place in self._positional], **keywords)

    def _kernel(self, /, *args: Any, **kwargs: Any) -> Any:
        binder = self._binder
        if self._is_in_order and not kwargs:
            results = self._body(*args)
        else:
            values = list(binder.defaults)
            on = kwargs.pop("on") if self._takes_device else None
            for place, value in zip(self._positional, args, strict=False):
                values[place] = value
            for name, value in kwargs.items():
                values[self._keywords[name]] = value
            results = self._body.run_on(on, tuple(values)) if on else self._body.run(*values)
        if self._returns or not binder.outputs:
            return results
        return results[-1] if binder.info.result else None


class CustomOp:
    def __init__(self, plugin: OpenPlugin, name: str) -> None:
        self.body = body = Body(plugin, name)
        self.binder = binder = body._binder
        self._outputs = outputs_of(binder)
        self._dtypes = [at for at, arg in enumerate(binder.info.args) if arg.type == "dtype"]
        everything = list(range(len(binder.names)))
        inputs = [place for place in everything if place not in binder.outputs]
        info, name = binder.info, safe_name(name, True)
        # An op whose outputs are only there by default has had callers since before it returned.
        is_checked = any(not output.by_default for output in info.outputs)
        self._returning: Form | None = None
        if info.outputs and (is_checked or info.result or info.backward):
            self._returning = Form(body, name, inputs, [], True)
            self._writing = Form(body, f"{name}.out", inputs, binder.outputs, False)
        else:
            self._writing = Form(body, name, everything, [], False)
            if info.outputs:
                self._returning = Form(body, f"{name}_returning", inputs, [], True)
        self.forms = [form for form in (self._returning, self._writing) if form is not None]

    def call(self, given: Values) -> Any:
        """As the op is called from Python. torch.compile traces this."""
        binder = self.binder
        values = list(binder.with_signed_seeds(given))
        for place in self._dtypes:
            values[place] = as_dtype(values[place])
        missing = [output for output in self._outputs if values[output.place] is None]
        if self._returning is not None and len(missing) == len(self._outputs):
            return self._returning.call(tuple(values))
        for output in missing:
            if output.is_deferred:
                raise InvalidArgumentError(
                    f"{binder.title}: to be traced, pass {binder.names[output.place]!r} too, "
                    "or no output"
                )
            values[output.place] = output.make(tuple(values), device_of(given))
        scalar = self._writing.call(tuple(values))
        outputs = [values[place] for place in binder.outputs]
        return as_results([*outputs, scalar] if binder.info.result else outputs)
