"""Bringing a store up to date with its log. update.py is the whole algorithm, and the other modules are its steps."""
