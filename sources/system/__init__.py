"""Threads, memory, files and messages: what the other packages ask of the machine."""
