"""Turn Common Crawl into training tokens for a language model, and account for every page.

Each name is imported when first used, so that one primitive does not load the others.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
