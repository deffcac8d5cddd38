"""The data folder, and what is looked up in it by name."""
