"""The use cases as plain functions, shared by the flows, the command line and the portal."""
