"""Finds each user's best items without ever holding every user's score for every item."""
