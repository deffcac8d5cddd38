"""Small tools that know nothing of mirrors."""
