"""What the portal's pages and its API read. Nothing here decides anything."""
