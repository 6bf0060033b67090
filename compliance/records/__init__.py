"""What the ledger and the evidence bundle hold, and what follows from them."""
