"""Has what a build lacks fetched, waits for it, and answers again."""
