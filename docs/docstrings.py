"""A Griffe extension that prepares the docstrings for the reference page."""

import functools
import inspect
import re

import griffe

import chanford

EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
RESULTS = {"Fit", "Fits", "GroupedFit", "Influence", "PrincipalComponents", "RobustFit"}


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj, **_):
        """Fence the doctests, which Markdown would take for quotations."""
        if obj.docstring:
            obj.docstring.value = EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)

    def on_package(self, *, pkg, **_):
        for name in chanford.__all__:
            if inspect.isclass(cls := getattr(chanford, name)):
                _add_properties(cls, pkg[name].final_target)
            if name in RESULTS:  # users get these from other calls, so their constructors are private
                pkg[name].final_target.members.pop("__init__", None)


def _add_properties(cls, entry):
    """Griffe reads the source, where a property that a helper makes is hidden or looks like a method."""
    for name, member in inspect.getmembers_static(cls):
        if isinstance(member, property | functools.cached_property) and member.__doc__:
            entry.set_member(name, griffe.Attribute(name, docstring=griffe.Docstring(member.__doc__)))
