"""The step that decides how many copies of each page train.bin gets. The methods are in `cs336_data.selection`."""
