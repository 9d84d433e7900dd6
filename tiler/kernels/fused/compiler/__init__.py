"""From a formula to the steps of a tile. None of this depends on the request's sizes."""
