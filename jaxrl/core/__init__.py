"""What every other layer is made of: components, spaces, transitions, networks and losses."""
