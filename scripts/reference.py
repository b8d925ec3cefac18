"""Writes the API reference from the public headers' comments and the package's docstrings."""

from __future__ import annotations

import ast
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

CHECKOUT = Path(__file__).resolve().parent.parent
NOTICE = "<!-- Made by ./dev format from the source's comments. Change those, not this page. -->"


@dataclass
class Entry:
    """A public name, or several constants that share a comment."""

    name: str
    code: str
    text: str
    members: list[Entry] = field(default_factory=list)
    # Fields, constructors and operators are explained by their type's comment.
    needs_text: bool = True


# What only tells a compiler how to treat a declaration.
_NOISE = re.compile(
    r"^#ifdef __cplusplus\n.*\n#endif\n|^ *// NOLINT.*\n|^/\* (clang-format|----) .*\n"
    r"|^(?!#)( *(?:\[\[\w+\]\] )?)ARCHLOAD_(?:API|EXPORT_|ANYWHERE_|PRINTF_\(.*?\)) "
    r"|^ARCHLOAD_DTYPE_OF\(.*\n",
    re.MULTILINE,
)
_TYPES = "class_specifier", "struct_specifier", "enum_specifier"


def _source(node: Node) -> str:
    return (node.text or b"").decode()


def _prose(comment: Node) -> str:
    return re.sub(r"^ *(//|/\*|\*(?!/)) ?| *\*/$", "", _source(comment), flags=re.MULTILINE)


def _name_of(node: Node) -> str:
    while node.type != "operator_cast" and (
        inner := node.child_by_field_name("declarator") or node.child_by_field_name("name")
    ):
        node = inner
    if node.type in ("reference_declarator", "parenthesized_declarator"):
        return _name_of(node.named_children[0])
    if node.type == "enum_specifier":
        return _name_of(node.named_children[0].named_children[0])
    return _source(node)


def _is_function(node: Node) -> bool:
    return node.type == "function_definition" or any(
        child.type == "function_declarator"
        or (child.type.endswith("_declarator") and _is_function(child))
        for child in node.named_children
    )


def _entry(whole: Node, owner: str) -> Entry | None:
    node = whole.named_children[-1] if whole.type.startswith(("template_", "friend_")) else whole
    name, code = _name_of(node), _source(whole)
    if name.endswith("_") or "<" in name.replace("<<", "") or code.endswith("= delete;"):
        return None
    if node.type.startswith("preproc_"):
        parameters = node.child_by_field_name("parameters")
        value = _source(parameters) if parameters else code.split(name, 1)[1].rstrip()
        return Entry(name, f"#define {name}{value}", "")
    body = node.child_by_field_name("body")
    if node.type in _TYPES and not body:
        return None
    if body and node.type != "enum_specifier":
        starts = [
            each.start_byte for each in node.children if each.type == "field_initializer_list"
        ]
        code = (whole.text or b"")[: min([body.start_byte, *starts]) - whole.start_byte].decode()
        if node.type in _TYPES:
            is_open = node.type == "struct_specifier"
            return Entry(name, code.strip(), "", list(_entries(body.children, name, is_open)))
    is_plain = not _is_function(node) or "(*" in code.split(name)[0] or name.lstrip("~") == owner
    needs_text = not (owner and is_plain) and not name.startswith("operator")
    code = textwrap.dedent(" " * whole.start_point.column + code).strip().rstrip(";")
    return Entry(name, code + ";", "", needs_text=needs_text and not code.endswith("override"))


def _declarations(nodes: list[Node]) -> Iterator[Node]:
    """Looks through namespaces and `#if`, apart from the macros that are set there."""
    for node in nodes:
        if node.type == "namespace_definition":
            if "detail" not in _name_of(node):
                yield from _declarations(node.named_children[-1].named_children)
        elif node.type in ("preproc_ifdef", "preproc_if"):
            is_guard = _source(node.named_children[0]).endswith("_H_")
            inside = node.named_children[1:]
            if is_guard or any(not each.type.startswith("preproc_") for each in inside):
                yield from _declarations(inside)
        elif node.is_named and node.type not in ("preproc_include", "preproc_call", "preproc_else"):
            yield node


def _entries(nodes: list[Node], owner: str = "", is_public: bool = True) -> Iterator[Entry]:
    entries: list[Entry] = []
    comment: list[str] = []
    last_row, last = -2, None
    for node in _declarations(nodes):
        is_trailing, is_adjacent = (node.start_point.row == last_row + gap for gap in (0, 1))
        last_row = node.end_point.row - _source(node).endswith("\n")
        if not is_adjacent:
            comment = []
        if node.type == "access_specifier":
            is_public = _source(node) == "public"
        elif node.type == "comment":
            if not is_trailing:
                comment.append(_prose(node))
            elif last and "\n" in last.code:
                last.code += f"  {_source(node)}"
            elif last:
                last.text = f"{last.text} {_prose(node)}".strip()
        else:
            if node.type == "ERROR":
                raise ValueError(f"cannot parse {_source(node)[:60]!r}")
            previous, last = last, _entry(node, owner) if is_public else None
            if last and previous and not comment and _shares_comment(previous, last, is_adjacent):
                previous.code += "\n" + last.code
                last = previous
            elif last:
                last.text = "\n".join(comment).strip()
                entries.append(last)
            comment = []
    return iter(entries)


def _shares_comment(first: Entry, second: Entry, is_adjacent: bool) -> bool:
    """Overloads do, and so does a block of constants or aliases."""
    starts = "inline constexpr ", "using "
    is_block = all(each.code.startswith(starts) for each in (first, second))
    return first.name == second.name or (is_adjacent and is_block)


def read_header(text: str) -> tuple[str, list[Entry]]:
    """Its opening comment, and what it declares."""
    source = _NOISE.sub(lambda found: found[2] or "", text).encode()
    nodes = Parser(Language(tree_sitter_cpp.language())).parse(source).root_node.children
    start = next(at for at, node in enumerate(nodes) if node.type != "comment")
    return "\n".join(map(_prose, nodes[:start])), list(_entries(nodes[start:]))


def _python_entries(body: list[ast.stmt], lines: list[str], is_member: bool) -> Iterator[Entry]:
    for node, following in pairwise([*body, None]):
        if isinstance(node, ast.FunctionDef):
            head = lines[node.lineno - 1 : node.body[0].lineno - 1]
            code = textwrap.dedent("\n".join(head)).removesuffix(":")
            entry = Entry(node.name, code, ast.get_docstring(node) or "")
        elif isinstance(node, ast.ClassDef):
            bases = [name for name in map(ast.unparse, node.bases) if name.endswith("Error")]
            code = f"class {node.name}" + f"({', '.join(bases)})" * bool(bases)
            members = list(_python_entries(node.body, lines, True))
            entry = Entry(node.name, code, ast.get_docstring(node) or "", members)
        elif isinstance(node, (ast.Assign, ast.AnnAssign)):
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            name = name.rpartition(".")[2]
            text = following and ast.get_docstring(ast.Module([following], []))
            entry = Entry(name, ast.unparse(node), text or "", needs_text=not is_member)
        else:
            continue
        if not entry.name.startswith("_") and entry.name != "TYPE_CHECKING":
            yield entry


def read_module(path: Path) -> tuple[str, list[Entry]]:
    """Its docstring, and what it defines. A package also has what it imports."""
    source = path.read_text()
    module = ast.parse(source)
    entries = list(_python_entries(module.body, source.splitlines(), False))
    for node in module.body if path.name == "__init__.py" else ():
        if isinstance(node, ast.ImportFrom) and node.level == 1 and node.module:
            names = {alias.name for alias in node.names}
            defined = read_module(path.with_name(f"{node.module}.py"))[1]
            entries += [entry for entry in defined if entry.name in names]
    return ast.get_docstring(module) or "", sorted(entries, key=lambda entry: entry.name.lower())


def without_text(entries: list[Entry]) -> list[str]:
    return [entry.name for entry in entries if entry.needs_text and not entry.text] + [
        f"{entry.name}.{name}" for entry in entries for name in without_text(entry.members)
    ]


def _markdown(text: str) -> str:
    """Indented lines are shown as they are. Elsewhere only `code` is marked up."""
    parts = []
    for paragraph in text.split("\n\n"):
        if re.search(r"^  +\S.*[:(]", paragraph, re.MULTILINE):
            parts.append(f"```text\n{textwrap.dedent(paragraph)}\n```")
        else:
            parts.append(re.sub(r"(`.*?`)|([<*])", lambda at: at[1] or "\\" + at[2], paragraph))
    return "\n\n".join(parts)


def _listing(entry: Entry, language: str) -> str:
    if not entry.members:
        return entry.code
    mark, opening, closing = ("#", ":", "") if language == "python" else ("//", " {", "\n};")
    members = []
    for member in entry.members:
        comment = "".join(f"{mark} {line}".rstrip() + "\n" for line in member.text.splitlines())
        members.append(textwrap.indent(comment + _listing(member, language), "    "))
    gap = "\n\n" if any(member.text for member in entry.members) else "\n"
    return f"{entry.code}{opening}\n{gap.join(members)}{closing}"


def _page(title: str, language: str, files: dict[str, tuple[str, list[Entry]]]) -> str:
    parts = [f"# {title}", NOTICE]
    for name, (text, entries) in files.items():
        parts += [f"## `{name}`", _markdown(text)]
        for entry in entries:
            code = f"```{language}\n{_listing(entry, language)}\n```"
            parts += [f"### `{entry.name}`", _markdown(entry.text), code]
    return "\n\n".join(filter(None, parts)) + "\n"


def sources() -> dict[str, tuple[str, dict[str, tuple[str, list[Entry]]]]]:
    """By language, the page's title and what each of its files declares."""
    include, package = CHECKOUT / "include", CHECKOUT / "python" / "archload"

    def headers(pattern: str) -> dict[str, tuple[str, list[Entry]]]:
        paths = sorted(include.glob(f"archload/{pattern}"))
        return {f"archload/{path.name}": read_header(path.read_text()) for path in paths}

    modules = {"archload": package / "__init__.py"}
    for path in sorted([*package.glob("[!_]*.py"), *package.glob("[!_]*/__init__.py")]):
        modules[f"archload.{path.relative_to(package).parts[0].removesuffix('.py')}"] = path
    return {
        "c": ("The C API", headers("*.h")),
        "cpp": ("The C++ API", headers("*.hpp")),
        "python": ("The Python API", {name: read_module(path) for name, path in modules.items()}),
    }


def pages() -> dict[Path, str]:
    return {
        CHECKOUT / "docs" / "reference" / f"api-{language}.md": _page(title, language, files)
        for language, (title, files) in sources().items()
    }


def lacking_comments() -> list[str]:
    return [
        f"{name}: {lacking}"
        for _, files in sources().values()
        for name, (_, entries) in files.items()
        for lacking in without_text(entries)
    ]


if __name__ == "__main__":
    for page_path, page in pages().items():
        page_path.write_text(page)
    sys.exit("\n".join(f"{name} has no comment" for name in lacking_comments()) or None)
