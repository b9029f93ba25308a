"""A reader for each format of file. `ifac.data.reading` chooses among them."""
