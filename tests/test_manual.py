import inspect
import re
from pathlib import Path

import pytest

import chanford as cf

ROOT = Path(__file__).parents[1]
SPANS = re.findall(r"`([^`\n]+)`", (ROOT / "docs" / "reference.md").read_text("utf-8"))
LISTED = {span.partition("(")[0] for span in SPANS}
HOMES = {name: module for module in (cf, cf.kernels, cf.plot, cf.sklearn) for name in module.__all__}


@pytest.mark.parametrize("name", HOMES)
def test_public_name_is_in_the_reference_and_has_an_example(name):
    value = getattr(HOMES[name], name)
    assert name in LISTED
    assert value.__doc__
    assert ">>>" in value.__doc__ or issubclass(value, Exception)


@pytest.mark.parametrize("name", cf.__all__)
def test_members_are_in_the_reference_and_have_docstrings(name):
    value = getattr(cf, name)
    if inspect.isclass(value) and not issubclass(value, Exception):
        members = [member for member in dir(value) if not member.startswith("_") and hasattr(value, member)]
        members = [member for member in members if not (issubclass(value, tuple) and hasattr(tuple, member))]
        assert [member for member in members if member not in LISTED] == []
        assert [member for member in members if not inspect.getdoc(getattr(value, member))] == []


def test_arguments_in_the_reference_exist():
    """A call there may be of a function, or of the method with that name on any class."""
    public = [getattr(module, name) for name, module in HOMES.items()]
    for name, arguments in re.findall(r"^(\w+)\((.+)\)$", "\n".join(SPANS), re.MULTILINE):
        found = [value for value in public if value.__name__ == name]
        found += [getattr(value, name) for value in public if callable(getattr(value, name, None))]
        known = {parameter for each in found for parameter in inspect.signature(each).parameters}
        used = set(re.findall(r"(?:^|, )(\w+)(?==|,|$)", arguments))
        assert used <= known or name in ("help", "predict"), name


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)$", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
