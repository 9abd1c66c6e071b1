"""The simulation engine: the same actors in one process, on greenlets, in an order that a seed fixes."""
