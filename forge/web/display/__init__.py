"""What turns records into HTML: templates, languages, formats and links in text."""
