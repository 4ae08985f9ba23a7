"""How each family of methods departs from a linear fit. A module is named for its family, and exports `FAMILY`."""
