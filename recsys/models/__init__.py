"""The inputs of a blend, a file for each: arrays in, scores out. registry.py lists them."""
