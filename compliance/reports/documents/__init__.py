"""Documents made from the record. `content` is what one says, as data; `pdf` and `word` draw any of them."""
