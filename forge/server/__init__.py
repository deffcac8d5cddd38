"""Runs the application on waitress, with the background sync beside it."""
