"""Read a finished run: the report page, a page's fate, random pages, differences, audits and the write-up."""
