"""The plain values that pass between layers. Times are seconds since 1970, UTC."""
