"""What items are, as opposed to who had them: their words, and vectors learned from those."""
