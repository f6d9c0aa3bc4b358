"""Procedures that make one or more passes over all of the data."""
