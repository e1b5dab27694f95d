"""Options in; output and an exit status out."""
