"""The steps by which rows come in, which `load` and the mirror put together."""
