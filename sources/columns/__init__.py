"""The names of columns, and the labels of rows."""
