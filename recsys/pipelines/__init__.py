"""The jobs, each as a function that reads top to bottom."""
