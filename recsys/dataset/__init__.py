"""What models learn from: interactions, the catalogue, the scale and the clock."""
