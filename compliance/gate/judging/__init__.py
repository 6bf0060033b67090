"""How far a judge can be trusted, and what follows for a rate that rests on it."""
