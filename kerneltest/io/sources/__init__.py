"""One file for each way in which a table is kept. Each gives Arrow blocks, through the library made for it."""
