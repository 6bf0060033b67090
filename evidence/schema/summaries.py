"""What lists are read from. All of it is derived from the ledger."""
