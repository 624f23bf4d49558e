"""Tasks, the rows that they exchange, and the executors that run them. Nothing here knows a step."""
