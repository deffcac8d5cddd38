"""Everything that imports SQLAlchemy: tables and named queries."""
