"""Array-only building blocks: no labels, no units, no tables."""
