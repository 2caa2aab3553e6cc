"""From files to joined data to a ranked table; saving and loading."""
