"""The owners that are followed, and their repositories."""
