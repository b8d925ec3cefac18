"""Follows the guide for plugin authors."""

import re

from guides import blocks, run_commands

GUIDE = "docs/authors/tutorial.md"


def test_the_tutorial_ends_with_a_trained_model(torch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    new, verify = blocks(GUIDE, "sh")
    run_commands(new, tmp_path)
    source = (tmp_path / "my_plugin" / "my_plugin.cu").read_text()
    assert [code for code in blocks(GUIDE, "cpp") if code not in source] == []

    if not torch.cuda.is_available():
        # Inductor would spend half a minute in the C++ compiler on PyTorch's own ops.
        compile_ = torch.compile
        monkeypatch.setattr(
            torch, "compile", lambda *a, **k: compile_(*a, **k, backend="aot_eager")
        )
    names = {"__name__": __name__}
    exec("\n".join(blocks(GUIDE, "python")), names)
    assert names["loss"] < 0.01
    assert re.search(r"archload_my_plugin_[0-9a-f]{12}\.swish", str(names["exported"].graph))
    verdict = "Passed: 2 examples" if torch.cuda.is_available() else "No kernel ran"
    assert verdict in run_commands(verify, tmp_path)
