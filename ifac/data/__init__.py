"""Users' tables: reading, writing, encoding and splitting them."""
