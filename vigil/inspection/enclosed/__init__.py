"""What is copied into a pack, and runs there without vigil."""
