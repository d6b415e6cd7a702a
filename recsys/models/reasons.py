"""Why an item is in a list. The database stores a reason's place here, so only append."""

REASONS = (
    *("taste", "similar_users", "next", "trending", "popular", "category"),
    *("again", "together", "content", "new"),
)
