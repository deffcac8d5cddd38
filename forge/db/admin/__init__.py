"""Work on a database as a whole: opening, migrating, copying and moving it."""
