"""The HTTP side and the admin socket. Its routes are public; its modules are not."""
