"""A site's data as the method sees them."""
