"""What the gateway, the console and the service share: sockets, the server and its monitoring."""
