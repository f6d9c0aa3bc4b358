"""From the arguments of a call to tables of the same rows, one for each role."""
