"""Reading rows of any dtype and order into blocks of float64 that stay in cache."""
