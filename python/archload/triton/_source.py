"""Writes a plugin's C++."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ._declaration import Declaration, Module
from ._forms import Compiled, Form
from ._launches import Descriptor, Launch
from ._trace import Branch, BuildError, quoted

# The driver numbers three of the element types of a tensor map differently from the GPU.
_DRIVERS_TYPES = {8: 10, 9: 8, 10: 9}
_TF32 = 11
_SIZES = {"u1": 1, "i1": 1, "fp32": 4, "fp64": 8}


def _braces(items: Any) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def _size_of(kind: str) -> int:
    return 8 if kind.startswith("*") else _SIZES.get(kind) or int(kind[1:]) // 8


class Source:
    def __init__(self) -> None:
        self._fatbins: dict[str, None] = {}
        self._forms: dict[str, str] = {}

    def text(self, module: Module, plans: dict[str, list[Any]]) -> str:
        """An op without a plan does nothing."""
        ops = [line for op in module.ops for line in self._op(op, plans.get(op.name, []))]
        return "\n".join(
            [
                "#include <archload/detail/triton.hpp>",
                f"ARCHLOAD_PLUGIN({module.name}, {quoted(module.version)})",
                *(f'ARCHLOAD_IMAGES(images_{name}, "{name}.fatbin")' for name in self._fatbins),
                "namespace archload::detail::triton {",
                *(f"static Form {name}{fields};" for fields, name in self._forms.items()),
                *ops,
                "}\n",
            ]
        )

    def _op(self, op: Declaration, plan: list[Any]) -> Iterator[str]:
        types = op.cpp_types()
        parameters = "".join(f", {cpp_type} a{at}" for at, cpp_type in enumerate(types))
        arguments = "".join(f", a{at}" for at in range(len(types)))
        self._uses_scratch = False
        yield f"static const char* plan_{op.name}(Pass& pass{parameters}) {{"
        yield from self._statements(plan)
        yield "return nullptr;\n}"
        head, run = f"(const Context& call{parameters})", f"plan_{op.name}(pass{arguments})"
        # In a namespace, where its name hides nothing that the plans use.
        yield f"namespace of_{op.name} {{"
        yield f"void {op.name}{head} {{ Pass pass(call, false); Pass::require({run}); }}"
        yield f"const char* why_not_{head} {{ Pass pass(call, true); return {run}; }}"
        yield f"ARCHLOAD_OP({op.name}, {quoted(op.argument_list())})"
        yield f"ARCHLOAD_DECLINES({op.name}, why_not_)"
        if self._uses_scratch:
            yield f"uint64_t bytes_{head} {{ Pass pass(call, true); {run}; return pass.taken(); }}"
            yield f"ARCHLOAD_SCRATCH({op.name}, bytes_)"
        for key, text in op.records.items():
            yield f"ARCHLOAD_RECORD_({key}, {op.name}, {quoted(text)})"
        for example in op.examples:
            yield f"ARCHLOAD_EXAMPLE({op.name}, {quoted(example)}, {op.tolerance})"
        yield "}"

    def _statements(self, statements: list[Any]) -> Iterator[str]:
        for each in statements:
            if isinstance(each, Branch):
                yield f"if ({each.condition}) {{"
                yield from self._statements(each.yes)
                yield "} else {"
                yield from self._statements(each.no)
                yield "}"
            elif isinstance(each, list | Launch):
                yield "{"
                yield from self._statements(each) if isinstance(each, list) else self._launch(each)
                yield "}"
            else:
                self._uses_scratch |= "pass.scratch(" in each
                yield each

    def _form(self, compiled: Compiled) -> str:
        facts = compiled.metadata
        self._fatbins[compiled.fatbin] = None
        self._uses_scratch |= bool(facts["global_scratch_size"])
        numbers = [32 * facts["num_warps"], facts["shared"], facts["num_ctas"]]
        numbers += [facts["global_scratch_size"] or 0]
        flags = [str(facts[key]).lower() for key in ("launch_pdl", "launch_cooperative_grid")]
        kernel = _braces([f"images_{compiled.fatbin}", quoted(facts["name"])])
        fields = _braces([kernel, *numbers, *flags])
        return self._forms.setdefault(fields, f"form_{len(self._forms)}")

    def _launch(self, launch: Launch) -> Iterator[str]:
        choices = [(form, form.compiled, text) for form, text in launch.choices if form.compiled]
        first = choices[0][0]
        formats = choices[0][1].metadata.get("tensordesc_meta") or []
        # For each value of the launch, those that the kernel gets: C++, a letter and a size.
        spread: list[list[tuple[str, str, int]]] = []
        formats_left = list(formats)
        for at, value in enumerate(launch.values):
            if isinstance(value, Descriptor):
                yield f"TensorMap map_{at};"
                format = formats_left.pop(0) if formats_left else None
                spread.append(_spread_descriptor(first, value, f"map_{at}", format))
            else:
                spread.append([(value, "", 0)])
        rows = []
        for form, compiled, letters in choices:
            passed = [
                (letter or own, size or _size_of(kind))
                for parts, own, kind in zip(spread, letters, form.types.values(), strict=True)
                for _, letter, size in parts
            ]
            sizes = [size for letter, size in passed if letter != "1"]
            if [*sizes, 8, 8] != compiled.parameter_sizes or formats != (
                compiled.metadata.get("tensordesc_meta") or []
            ):
                raise BuildError(
                    f"{form} takes parameters of {compiled.parameter_sizes} bytes from this "
                    "Triton, in a way that this archload does not know"
                )
            rows.append(_braces([f"&{self._form(compiled)}", f'"{"".join(p[0] for p in passed)}"']))
        names = [name for name, parts in zip(launch.names, spread, strict=True) for _ in parts]
        yield f"static const Choice choices[] = {_braces(rows)};"
        yield f"static const char* const names[] = {_braces([*map(quoted, names), 'nullptr'])};"
        yield f"int64_t values[] = {_braces([*(p[0] for parts in spread for p in parts), 0])};"
        grid = _braces(launch.grid)
        yield f"if (auto* reason = pass.launch(choices, {grid}, values, names)) return reason;"


def _spread_descriptor(
    form: Form, value: Descriptor, variable: str, format: dict[str, Any] | None
) -> list[tuple[str, str, int]]:
    tail = [(size, "i", 4) for size in value.shape] + [(step, ".", 8) for step in value.strides]
    if format is None:
        # Before 9.0, the kernel does by itself what the GPU would.
        flags = [flag for flag in (value.pads_with_nan, value.rounds_to_tf32) if flag is not None]
        head = [(each, ".", 8) for each in [value.address, *value.shape, *value.strides]]
        return head + [(str(int(flag)), ".", 1) for flag in flags] + tail
    if format["fp4_padded"] or format.get("is_im2col"):
        raise BuildError(f"{form} has a descriptor for padded fp4 or im2col, which a plugin lacks")
    kind = _TF32 if value.rounds_to_tf32 else format["elem_type"]
    fields = [_DRIVERS_TYPES.get(kind, kind), format["elem_size"], format["swizzle"]]
    fields += [str(value.pads_with_nan).lower(), _braces(format["block_size"])]
    arguments = [
        variable,
        _braces(fields),
        value.address,
        *map(_braces, (value.shape, value.strides)),
    ]
    return [(f"pass.describe({', '.join(arguments)})", "m", 128), *tail]
