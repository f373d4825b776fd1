"""Reading and writing files: what is kept, and how long it takes."""
