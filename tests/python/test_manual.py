"""The manual's links lead somewhere, and its shell sessions print what they show."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))]
SESSION = re.compile(r"```console\n(.*?)```", re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Gives the file and the anchor of each relative link."""
    for path, anchor in re.findall(r"\]\(([^#:)\s]*)#?([^:)\s]*)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for target, anchor in links(ROOT / page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target} has no heading for #{anchor}"


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links(ROOT / "README.md")}
    assert [page for page in PAGES[1:] if ROOT / page not in listed] == []


@pytest.mark.parametrize(
    "page", ["README.md", "docs/guides/dump.md", "docs/reference/derivatives.md", "docs/reference/symshape.md"]
)
def test_sessions_print_what_they_show(page, tmp_path):
    """A line of `...` stands for any lines."""
    folder = ROOT if page == "README.md" else shutil.copytree(ROOT / "docs/examples", tmp_path / "examples")
    environment = {**os.environ, "PATH": f"{ROOT / 'build'}:{os.environ['PATH']}"}
    steps = re.findall(
        r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(SESSION.findall((ROOT / page).read_text())), re.MULTILINE
    )
    assert steps
    for command, shown in steps:
        printed = subprocess.run(
            command,
            shell=True,
            cwd=folder,
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        ).stdout
        pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(line) + "\n" for line in shown.splitlines())
        assert re.fullmatch(pattern, printed), f"$ {command}\n{printed}"
