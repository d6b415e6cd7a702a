"""Turns a trained run into rows, writes them, and keeps them up to date."""
