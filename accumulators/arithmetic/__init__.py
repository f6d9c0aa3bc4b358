"""Running kernels on one chunk. `choice` picks those that suit it."""
