"""The methods that CWAN's paper compares itself with."""
