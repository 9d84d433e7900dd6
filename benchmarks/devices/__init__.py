"""Published timings of real devices: reading them, predicting them and fitting to them."""
