"""The built-in ops, a module for each family."""
