"""Puts any items in a user's order, from profiles that are small enough for SQL to score."""
