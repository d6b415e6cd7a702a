"""The kinds of event. In arrays and Arrow tables, a kind is its place here."""

KINDS = ("view", "cart", "purchase", "return", "like", "dislike")
VIEW, CART, PURCHASE, RETURN, LIKE, DISLIKE = range(len(KINDS))
RATING = len(KINDS)  # a row of `ratings`, among events
