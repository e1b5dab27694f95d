"""Records rendered for people and for programs."""
