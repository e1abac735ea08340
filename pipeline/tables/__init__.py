"""Reading a table as people save it, and parsing its cells. Nothing here knows what a column means."""
