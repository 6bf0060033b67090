"""`vigil demo`: real models, a simulated assistant, and everything else as in production."""
