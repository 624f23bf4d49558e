"""Getting input from the web: files of Common Crawl, and pages from a list of URLs."""
