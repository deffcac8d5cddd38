"""Notes what builds asked for and did not get."""
