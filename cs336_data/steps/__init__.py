"""The steps of a run, one to a file or folder."""
