"""Questions about all mirrors at once, whose cost must not grow with their number."""
