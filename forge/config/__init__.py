"""Settings, and the files and values in which people write them."""
