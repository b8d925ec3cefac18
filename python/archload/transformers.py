"""Speeds up a model of Hugging Face's transformers with the ops of common_ops.

    archload.transformers.accelerate(model)

A swapped module keeps its weights, its hooks and the name of its class. It runs the model's own
code for a call that needs gradients, that is being compiled, or whose tensors the op refuses.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, is_grad_enabled, nn
from torch.compiler import is_compiling
from transformers import activations

from . import ops
from ._errors import InvalidArgumentError

__all__ = ["accelerate", "kernel_mapping", "restore"]

_Forward = Callable[..., Any]

_FAMILIES = ("Llama", "Mistral", "Qwen2", "Qwen3", "Gemma", "Gemma2", "Gemma3")
_ACTIVATIONS = {
    nn.SiLU: "silu",
    activations.SiLUActivation: "silu",
    activations.GELUActivation: "gelu",
    activations.GELUTanh: "gelu_tanh",
    activations.NewGELUActivation: "gelu_tanh",
}
_ROTATION = "apply_rotary_pos_emb"


def _call(op: _Forward, tensors: tuple[Tensor, ...], *settings: Any) -> Any:
    """The op's result, or None if the call is one for the model's own code."""
    if is_compiling() or type(tensors[0]) is not Tensor or torch.jit.is_tracing():
        return None
    if is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        return None
    try:
        return op(*tensors, *settings)
    except InvalidArgumentError:  # such as float64, or mixed dtypes under autocast
        return None


def _norm(own: _Forward, module: Any, x: Tensor) -> Tensor:
    weight = module.weight
    # With an fp32 weight, the model's result is fp32 and the op's is not.
    if weight.dtype is x.dtype:
        out = _call(ops.rmsnorm, (x, weight), module.variance_epsilon)
        if out is not None:
            return out
    return own(module, x)


def _gemma_norm(own: _Forward, module: Any, x: Tensor) -> Tensor:
    # Gemma 3 has transposed its heads by now.
    out = _call(ops.gemma_rmsnorm, (x.contiguous(), module.weight), module.eps)
    return own(module, x) if out is None else out


def _mlp(own: _Forward, module: Any, x: Tensor) -> Tensor:
    activation = module.act_fn
    name = _ACTIVATIONS.get(type(activation))
    if name is None or activation._forward_hooks or activation._forward_pre_hooks:
        return own(module, x)
    gate, up = module.gate_proj(x), module.up_proj(x)
    out = _call(ops.activate_and_mul, (gate, up), name)
    return module.down_proj(activation(gate) * up if out is None else out)


def _rotate(
    own: _Forward, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, unsqueeze_dim: int = 1
) -> Any:
    rotated = _call(ops.apply_rotary_pos_emb, (q, k, cos, sin)) if unsqueeze_dim == 1 else None
    return own(q, k, cos, sin, unsqueeze_dim) if rotated is None else rotated


def _with_our_rotation(own: Any) -> _Forward:
    """The attention's own code, in which one global name means something else."""
    names = {**own.__globals__, _ROTATION: functools.partial(_rotate, own.__globals__[_ROTATION])}
    copy = FunctionType(own.__code__, names, own.__name__, own.__defaults__, own.__closure__)
    copy.__kwdefaults__ = own.__kwdefaults__
    return copy


def _rotates_as_ours(own: Any) -> bool:
    """Any library in the process may have replaced the function that the attention calls."""
    if _ROTATION not in own.__code__.co_names:
        return False
    q, cos, sin = torch.arange(1.0, 13.0, dtype=torch.float32, device="cpu").view(3, 1, 1, 4)
    try:
        rotated, _ = own.__globals__[_ROTATION](q[None], q[None], cos, sin)
    except Exception:  # a replacement may need a GPU
        return False
    return bool(rotated.flatten().tolist() == [-22, -28, 32, 56])


def _kind_of(own_class: type[Any]) -> str | None:
    """What the op replaces in a class of transformers, unless something has patched that."""
    name, own = own_class.__name__, own_class.forward
    home = own_class.__module__
    if getattr(own, "__globals__", {}).get("__name__") != home:
        return None
    for family in _FAMILIES:
        if home != f"transformers.models.{family.lower()}.modeling_{family.lower()}":
            continue
        if name == f"{family}Attention" and _rotates_as_ours(own):
            return "rotation"
        return {f"{family}RMSNorm": "norm", f"{family}MLP": "activation"}.get(name)
    return None


@functools.cache
def _swapped_class(own_class: type[Any], own: _Forward, kind: str) -> type[Any]:
    if kind == "rotation":
        ours = _with_our_rotation(own)
    elif kind == "activation":
        ours = functools.partial(_mlp, own)
    else:
        ours = functools.partial(_gemma_norm if "Gemma" in own_class.__name__ else _norm, own)

    # The compiler fuses the model's own code with its neighbours, and exports it without archload.
    @functools.wraps(own)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if is_compiling() or (kind != "rotation" and kwargs):
            return own(self, *args, **kwargs)
        return ours(self, *args, **kwargs)

    # A pickled model opens without archload.
    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return object.__new__, (own_class,), self.__getstate__()

    members = {"forward": forward, "__reduce_ex__": reduce, "_archload_kind": kind}
    return type(own_class.__name__, (own_class,), {**members, "__module__": __name__})


def _inner_forward_name(module: nn.Module) -> str:
    """A model with a `device_map` has its `forward` wrapped, to move tensors around it."""
    return "_old_forward" if "_hf_hook" in vars(module) else "forward"


def _runs_its_class(module: nn.Module) -> bool:
    forward = getattr(module, _inner_forward_name(module), None)
    return getattr(forward, "__func__", None) is type(module).forward


def _change_class(module: nn.Module, new_class: type[Any]) -> None:
    name = _inner_forward_name(module)
    if name in vars(module) and _runs_its_class(module):
        setattr(module, name, MethodType(new_class.forward, module))
    module.__class__ = new_class


def _swapped(model: nn.Module) -> dict[str, str]:
    kinds = {
        name: vars(type(module)).get("_archload_kind") for name, module in model.named_modules()
    }
    return {name: kind for name, kind in kinds.items() if kind}


def accelerate(model: nn.Module) -> dict[str, str]:
    """Swaps the norms, rotations and gated activations of a Llama, Mistral, Qwen2, Qwen3 or Gemma.

    Returns the names of the swapped modules, each with "norm", "rotation" or "activation". Modules
    of other families, and those that something else has patched, are left alone.
    """
    if not isinstance(model, nn.Module):
        raise InvalidArgumentError(f"accelerate takes a model, not a {type(model).__name__}")
    for device in {weight.device for weight in model.parameters()}:
        if device.type in ("cpu", "cuda"):
            ops.plugin.load(device)  # so that a failure leaves the model as it is
    kind_of = functools.cache(_kind_of)
    for module in model.modules():
        own_class: Any = type(module)
        kind = kind_of(own_class)
        if kind == "activation" and type(module.act_fn) not in _ACTIVATIONS:
            continue
        if kind is not None and _runs_its_class(module):
            _change_class(module, _swapped_class(own_class, own_class.forward, kind))
    return _swapped(model)


def restore(model: nn.Module) -> dict[str, str]:
    """Undoes `accelerate`, and returns what had been swapped."""
    swapped = _swapped(model)
    for name in swapped:
        module = model.get_submodule(name)
        _change_class(module, type(module).__bases__[0])
    return swapped


# `kernelize` gives the `forward` of these to the model's modules, whose classes keep their own.


class _RMSNorm(nn.Module):  # type: ignore[misc]
    can_torch_compile = True

    def forward(self, hidden_states: Tensor) -> Tensor:
        return _norm(type(self).forward, self, hidden_states)


class _GatedMLP(nn.Module):  # type: ignore[misc]
    can_torch_compile = True

    def forward(self, x: Tensor) -> Tensor:
        return _mlp(type(self).forward, self, x)


class _Rotation(nn.Module):  # type: ignore[misc]
    can_torch_compile = True

    def forward(
        self, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, unsqueeze_dim: int = 1
    ) -> Any:
        return _rotate(functools.partial(type(self).forward, self), q, k, cos, sin, unsqueeze_dim)


@dataclass(frozen=True)
class _Repository:
    layer: type[nn.Module]

    def load(self) -> type[nn.Module]:
        return self.layer


def kernel_mapping() -> dict[str, dict[str, Any]]:
    """The same layers, for `use_kernel_mapping` of Hugging Face's `kernels`."""
    layers = {
        "RMSNorm": _RMSNorm,
        "rotary_pos_emb": _Rotation,
        "SwiGLUMLP": _GatedMLP,
        "GeGLUMLP": _GatedMLP,
    }
    return {
        name: dict.fromkeys(("cpu", "cuda"), _Repository(layer)) for name, layer in layers.items()
    }
