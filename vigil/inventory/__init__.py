"""The organisation's list of its models, with or without a plan, and what their vendors claim for them."""
