"""Gives the module its name in the collection. The action plugin runs the binary; noderoll.yml documents it."""
