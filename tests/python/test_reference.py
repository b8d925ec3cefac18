"""The API reference has every public name, with its comment."""

import sys

import pytest

import archload
from support import CHECKOUT

sys.path.append(str(CHECKOUT / "scripts"))
reference = pytest.importorskip("reference", reason="tree-sitter is not installed")


def test_every_public_name_has_a_comment():
    assert reference.lacking_comments() == []


def test_the_pages_are_current():
    stale = [path.name for path, text in reference.pages().items() if path.read_text() != text]
    assert stale == [], "run ./dev format"


def test_the_python_page_has_all_that_the_package_exports():
    _, modules = reference.sources()["python"]
    for module in (archload, archload.ops):
        assert set(module.__all__) <= {entry.name for entry in modules[module.__name__][1]}


def test_names_without_a_comment_are_found(tmp_path):
    _, entries = reference.read_header("""// A header.
#pragma once
#define ARCHLOAD_BARE(x) x
#define ARCHLOAD_PRIVATE_ 1
/* Explained. */
ARCHLOAD_API void archload_first(void);
ARCHLOAD_API void archload_second(void);
namespace archload {
namespace detail { void hidden(); }
// Explained.
class Thing {
 public:
  int bare() const { return 0; }
  int trailing() const;  // explained
 private:
  void hidden();
};
}
""")
    assert reference.without_text(entries) == ["ARCHLOAD_BARE", "archload_second", "Thing.bare"]
    (tmp_path / "module.py").write_text('def bare():\n    pass\ndef good():\n    """Yes."""\n')
    assert reference.without_text(reference.read_module(tmp_path / "module.py")[1]) == ["bare"]
