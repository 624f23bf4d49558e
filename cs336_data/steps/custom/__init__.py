"""Steps that a recipe's `[custom.NAME]` sections make from a user's function, class, model or metadata field."""
