"""The krmmpy command. Importing it loads no numerical library."""
