"""A mirror's rows, on their way into an export and out of one."""
