"""From scores to lists: each user's, each item's neighbours, the popular ones, and topics."""
