"""Works out what the pages and the API show of a pull request."""
