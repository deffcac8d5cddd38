"""Each parent's submodules: their commits, their gaps, and the mirrors added for them."""
