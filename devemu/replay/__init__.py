"""Running the task graphs that PyPTO and simpler dump, in modelled time."""
