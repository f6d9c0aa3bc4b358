"""Scatters from products that are narrower than float64: those of 8-bit integers, and of float32."""
