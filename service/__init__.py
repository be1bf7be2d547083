"""The HTTP server, its client, and the command line."""
