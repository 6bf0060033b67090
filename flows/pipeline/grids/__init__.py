"""Gathering each recent version's observations on each recent test set, once the test data have been amended."""
