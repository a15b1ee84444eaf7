"""Built-in environments. Each module registers its own ids when it is imported."""
