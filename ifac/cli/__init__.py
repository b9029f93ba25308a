"""The commands that need only the library.

Each imports what it needs when it runs, so that `ifac --help` starts at once.
"""
