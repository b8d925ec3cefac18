"""The README and the guide for applications work as written, and every link leads somewhere."""

import re

import pytest

from guides import blocks, run_commands
from support import CHECKOUT, run_python

GUIDE = "docs/applications/running-ops.md"
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *CHECKOUT.glob("docs/**/*.md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\(([^):]+)\)", re.sub(r"`[^`\n]*\]\([^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [
        (path, anchor)
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ] == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {path for path, _ in links(PAGES[0])} == set()


def test_the_readme_gets_an_application_and_an_author_started(tmp_path):
    _, application, _, author = blocks("README.md", "sh")[:4]
    assert run_commands(application, tmp_path).split() == ["[1.", "1.]"]
    assert "swish(" in run_commands(author, tmp_path)


def test_the_guide_for_applications(tmp_path):
    printed = run_python("\n".join(blocks(GUIDE, "python"))).stdout
    assert printed.startswith("[[ 1. -2.  3. -4.]]\ncommon_ops for cpu: ")

    # The status says whether this build and this environment serve that GPU.
    explain, check = (f"{line} || [ $? = 1 ]" for line in blocks(GUIDE, "sh")[0].splitlines())
    assert "Target: sm120 (simulated)" in run_commands(explain, tmp_path)
    assert " on sm120 (simulated" in run_commands(check, tmp_path)
