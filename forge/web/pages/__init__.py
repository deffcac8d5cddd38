"""HTML pages, one module each. A view parses, calls and renders."""
