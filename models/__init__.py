"""Models: graphs of ops, how they are composed, optimised, run, saved and imported."""
