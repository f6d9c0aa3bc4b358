"""The asv suite: one module for each feature, written with the helpers in `conventions`."""
