"""Fixed effects: their cells, the equations that link them, and the fit that absorbs them."""
