"""Arrays, kernels and parallel work. Nothing here knows about ratings."""
