"""One file for each model: arrays in, arrays out."""
