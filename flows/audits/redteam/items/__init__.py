"""The items of a chat audit, and the files that hold them."""
