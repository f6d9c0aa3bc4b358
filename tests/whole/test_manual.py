import inspect
import re
from pathlib import Path

import pytest

import chanford as cf

ROOT = Path(__file__).parents[2]
PAGES = sorted(ROOT.glob("docs/*.md"))
MODULES = (cf, cf.kernels, cf.plot, cf.sklearn)
PUBLIC = {f"{module.__name__}.{name}": (module, name) for module in MODULES for name in module.__all__}


def entries(page):
    """The names whose docstrings the built site puts on a page."""
    return re.findall(r"^::: (\S+)$", page.read_text("utf-8"), re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings] + entries(page)


@pytest.mark.parametrize("path", PUBLIC)
def test_public_name_is_in_the_reference_and_has_an_example(path):
    value = getattr(*PUBLIC[path])
    assert entries(ROOT / "docs" / "reference.md").count(path) == 1
    assert value.__doc__
    assert ">>>" in value.__doc__ or issubclass(value, Exception)


@pytest.mark.parametrize("name", cf.__all__)
def test_members_have_docstrings(name):
    value = getattr(cf, name)
    if inspect.isclass(value) and not issubclass(value, Exception):
        members = [member for member in dir(value) if not member.startswith("_") and hasattr(value, member)]
        assert [member for member in members if not inspect.getdoc(getattr(value, member))] == []


def test_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+\]\(docs/(.+)\) \|", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == [page.name for page in PAGES]


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor
