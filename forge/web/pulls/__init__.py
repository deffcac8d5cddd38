"""The pages of pull requests, and what the API shares with them."""
