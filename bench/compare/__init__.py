"""One module for each group of targets. Its `rows(tools)` measures them."""
