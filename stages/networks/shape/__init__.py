"""Each profile's shape networks, behind one interface."""
