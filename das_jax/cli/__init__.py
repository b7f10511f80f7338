"""The command line: its flags, its commands, and the settings of its process."""
