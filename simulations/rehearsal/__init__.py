"""Real processes, sockets and proxies on this machine, for the deployment benchmark and its tests."""
