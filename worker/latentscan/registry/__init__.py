"""Bundle versions: where they are kept, and which one is active."""
