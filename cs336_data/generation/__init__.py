"""Have a model write or rate pages: a template makes the prompts, and a chat server answers them."""
