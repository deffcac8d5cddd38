"""What requests have asked for, and the mirrors that were made for them."""
