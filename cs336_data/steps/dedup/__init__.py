"""The three steps that remove duplicates: by URL, by text and by line."""
