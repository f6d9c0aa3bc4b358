"""From blocks to triangular factors, and from those to fits."""
