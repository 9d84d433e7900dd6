"""`tiler sweep`: a source's items are solved in chunks, written in order, and summed up."""
