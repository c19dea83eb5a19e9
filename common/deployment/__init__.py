"""What the server and its clients agree on when they run on separate machines."""
