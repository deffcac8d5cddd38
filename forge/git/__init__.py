"""Everything that starts git or imports pygit2. Knows no SQL and no HTTP."""
