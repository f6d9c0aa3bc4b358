"""A package only so that pytest can tell this conftest.py from the one in tests/."""
