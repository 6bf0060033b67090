"""How a person's signature is drawn. `verify` draws it again to compare, so all of this is a stored format."""
