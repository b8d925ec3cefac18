"""Every name of PyTorch that the bridge uses and PyTorch does not promise to keep.

Each is here because there is no public one, or because that would cost a tenth of a call.
"""

from __future__ import annotations

import ctypes
import operator
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
import torch.utils.checkpoint
from torch._C import _autograd, _functorch
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx import map_arg

# What the native call asks each time. A pair is a module and one of its variables.
FORWARD_MODE_LEVEL = torch.autograd.forward_ad, "_current_level"
IS_PROFILING = torch.autograd.profiler, "_is_profiler_enabled"
increment_versions = torch._C._increment_version
has_torch_function = torch.overrides.has_torch_function_unary
must_be_deterministic = torch.are_deterministic_algorithms_enabled
is_grad_enabled = torch.is_grad_enabled

# What Inductor's own code allocates with: torch.empty without its parser and its dispatch.
empty_on_cpu = torch._C._dynamo.guards._empty_strided_cpu
empty_on_current_gpu = torch._C._dynamo.guards._empty_strided_cuda

is_transforming = torch._C._are_functorch_transforms_active
without_torch_function = torch._C.DisableTorchFunction
keeping_version = torch.autograd.grad_mode._unsafe_preserve_version_counter
NO_TORCH_FUNCTION = torch._C._disabled_torch_function_impl


def current_gpu() -> int:
    return torch._C._cuda_getDevice()  # type: ignore[no-any-return]


def is_in_forward_mode() -> bool:
    return bool(getattr(*FORWARD_MODE_LEVEL) >= 0)


# A thread has one of the first among its dispatch keys while a mode or a tracer is at work, and
# stops excluding one of the second while autocast is.
_KEY = torch._C.DispatchKey
_TRACING_KEYS = _KEY.Python, _KEY.PreDispatch, torch._C._parse_dispatch_key("Tracer")
_AUTOCAST_KEYS = _KEY.AutocastCPU, _KEY.AutocastCUDA


def is_tracing() -> bool:
    return any(map(torch._C._dispatch_tls_is_dispatch_key_included, _TRACING_KEYS))


def is_tracing_or_autocasting() -> bool:
    return is_tracing() or not all(
        map(torch._C._dispatch_tls_is_dispatch_key_excluded, _AUTOCAST_KEYS)
    )


def has_no_memory(tensor: torch.Tensor) -> bool:
    """Whether it is one of the tensors of zeros that autograd makes."""
    return bool(tensor._is_zerotensor())


def is_transformed(tensor: torch.Tensor) -> bool:
    return bool(_functorch.is_functorch_wrapped_tensor(tensor))


def layers_of(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """The tensor, and what each transform of torch.func has wrapped inside it."""
    yield tensor
    while is_transformed(tensor):
        yield (tensor := _functorch.get_unwrapped(tensor))


def apply_without_transforms(function: Any) -> Callable[..., Any]:
    """Function.apply without its Python part, which serves only torch.func."""
    return super(torch.autograd.Function, function).apply  # type: ignore[no-any-return]


def version_of(tensor: torch.Tensor) -> int:
    return int(tensor._version)


def base_of(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor that it is a view of, or itself."""
    return tensor if tensor._base is None else tensor._base


def base_while_compiling(tensor: torch.Tensor) -> torch.Tensor | None:
    """The same as the compiler sees it when it takes the writes out of a graph. None otherwise."""
    if not isinstance(tensor, FunctionalTensor):
        return None
    base = tensor._inference_mode_base if torch.is_inference_mode_enabled() else tensor._base
    return tensor if base is None else base


def node_while_compiling(tensor: FunctionalTensor) -> torch.fx.Node | None:
    """What makes it in the graph that is being traced."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot

    mode = get_proxy_mode()
    slot = mode and get_proxy_slot(tensor.from_functional(), mode.tracer, None)
    return slot.proxy.node if slot else None


def nodes_in(values: Any) -> list[torch.fx.Node]:
    nodes: list[torch.fx.Node] = []
    map_arg(values, nodes.append)
    return nodes


def shares_memory(node: torch.fx.Node) -> bool:
    """Whether it gives the memory of its first argument, as views and writes in place do."""
    if node.target is operator.getitem:  # of split's results
        return shares_memory(node.all_input_nodes[0])
    schema = getattr(node.target, "_schema", None)
    return schema is not None and any(each.alias_info is not None for each in schema.returns)


def before_the_write(node: torch.fx.Node) -> torch.fx.Node | None:
    """If it is the new value of a tensor that a call writes, what the call was given."""
    if node.target is not operator.getitem:
        return None
    call, index = node.args
    bases = call.kwargs.get("_all_bases", [])  # their new values are its last results
    from_end = index - len(call.meta["val"])
    return bases[from_end] if -from_end <= len(bases) else None


def keep_order_in_inductor(overload: Any) -> None:
    """While Inductor lowers a call, has it first compute all that reads what the call overwrites.

    It puts off steps such as `x * y`, and by itself would place them just after the call.
    """
    if "torch._inductor.graph" not in sys.modules:  # which takes seconds to import
        return
    from torch._inductor.virtualized import V
    from torch._library.utils import zip_schema

    node = V.current_node
    if not isinstance(node, torch.fx.Node) or node.target is not overload:
        return
    if torch.__version__ < "2.16":
        _keep_order_of_reshaped_loops()
    _read_inputs_before_writing_back(node.graph)
    passed = zip_schema(overload._schema, node.args, node.kwargs)
    for each in nodes_in([value for argument, value in passed if argument.is_write]):
        # One that is not in memory yet has no readers to wait for.
        if name := V.graph.env[each].maybe_get_name():
            V.graph.mark_buffer_mutated(name)


def _read_inputs_before_writing_back(graph: torch.fx.Graph) -> None:
    """A graph ends by writing its changed inputs in turn. After `old.copy_(x)` and a write to `x`,
    Inductor would give `old` the new values."""
    writes = graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
    targets = {write.args[0] for write in writes}
    for write in writes:
        target, source = write.args[:2]
        origin = source
        while shares_memory(origin):
            origin = origin.args[0]
        if origin is not target and origin in targets:
            with graph.inserting_before(max(writes[0], source.next)):
                kept = graph.call_function(torch.ops.aten.clone.default, (source,))
            kept.meta["val"] = source.meta["val"]
            write.update_arg(1, kept)


@cache
def _keep_order_of_reshaped_loops() -> None:
    """When Inductor reshapes a CPU loop to fuse it, it forgets the writes that order the loop."""
    from torch._inductor.dependencies import MemoryDep
    from torch._inductor.scheduler import SchedulerNode

    reshape = SchedulerNode.recompute_size_and_body

    def reshape_in_order(loop: Any, *args: Any, **kwargs: Any) -> None:
        orderings = [each for each in loop.read_writes.reads if not isinstance(each, MemoryDep)]
        reshape(loop, *args, **kwargs)
        for each in orderings:
            loop.add_fake_dep(each)
        loop.set_read_writes(loop.read_writes.rename(loop.mutation_renames))

    SchedulerNode.recompute_size_and_body = reshape_in_order


def most_views_of(base: torch.Tensor) -> int:
    return int(base._use_count()) - 1


def is_locked(tensor: torch.Tensor) -> bool:
    """Whether it is a view that autograd will not follow through a write, as split's are."""
    return tensor._base is not None and (
        _autograd._get_creation_meta(tensor) != _autograd.CreationMeta.DEFAULT
    )


def unlock(view: torch.Tensor) -> None:
    _autograd._set_creation_meta(view, _autograd.CreationMeta.DEFAULT)


def can_name(word: str) -> bool:
    """Whether a schema can have it as the name of an op or an argument."""
    try:
        torch._C.parse_schema(f"a::{word}(int {word}) -> ()")
    except RuntimeError:
        return False
    return True


def last_argument_name(overload: Any) -> str:
    return str(overload._schema.arguments[-1].name)


def keep_in_order(library: Any, name: str) -> None:
    from torch._library.effects import EffectType

    library._register_effectful_op(f"{library.ns}::{name}", EffectType.ORDERED)


def never_skip_in_checkpoints(overload: Any) -> None:
    """A selective checkpoint would replay only its results, and not what it writes."""
    torch.utils.checkpoint.SAC_IGNORED_OPS.add(overload)


def keep_out_of_cuda_graphs(overload: Any) -> None:
    # The C interface of 2.11 defines an op without tags.
    overload._tags.append(torch.Tag.cudagraph_unsafe)


class Getters(NamedTuple):
    """For native/torch_getters.hpp: C++ functions that answer ten times sooner than Python's."""

    tensor_at: int  # the offset of the at::Tensor in a Python tensor
    tracing_keys: list[int]
    autocast_keys: list[int]
    is_neg: int
    is_conj: int
    is_key_included: int
    is_key_excluded: int
    storage_offset: int
    data: int


# A mangled name holds its argument's type, and the last two are of PyTorch's stable C interface.
_GETTERS = (
    "_ZN2at6native6is_negERKNS_6TensorE",
    "_ZN2at6native7is_conjERKNS_6TensorE",
    "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE",
    "_ZN3c104impl28tls_is_dispatch_key_excludedENS_11DispatchKeyE",
    "aoti_torch_get_storage_offset",
    "aoti_torch_get_data_ptr",
)


def find_getters(tensor: Any) -> Getters | None:
    """For the type of this tensor. Without them, each call asks through Python."""
    if not issubclass(type(tensor), torch.Tensor):
        return None
    try:
        library = ctypes.CDLL(torch._C.__file__)
        addresses = [ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in _GETTERS]
        with without_torch_function():
            implementation = tensor._cdata
    except (AttributeError, OSError):
        return None
    # An at::Tensor is one pointer, and its place in the object differs between releases.
    word = ctypes.sizeof(ctypes.c_size_t)
    count = torch.Tensor.__base__.__basicsize__ // word
    words = (ctypes.c_size_t * count).from_address(id(tensor))
    places = [word * index for index, value in enumerate(words) if value == implementation]
    tracing, autocast = ([int(key) for key in keys] for keys in (_TRACING_KEYS, _AUTOCAST_KEYS))
    return Getters(places[0], tracing, autocast, *addresses) if len(places) == 1 else None
