"""The use cases as plain functions, shared by the flows and the command line."""
