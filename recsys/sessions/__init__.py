"""What goes with a cart or a visit: links between items, learned from orders and visits."""
