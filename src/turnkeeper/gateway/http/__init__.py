"""The HTTP server, and how a route is declared, parsed and described."""
