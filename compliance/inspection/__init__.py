"""The inspection pack of one model: what lies where in it, and checking it whole with no server."""
