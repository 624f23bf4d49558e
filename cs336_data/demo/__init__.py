"""A small synthetic crawl in which every step of the default recipe finds something to do."""

from cs336_data.demo.articles import article
from cs336_data.demo.crawl import write_crawl, write_target

__all__ = ["article", "write_crawl", "write_target"]
