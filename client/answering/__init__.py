"""From the harmonized table to the rows and figures that a request asks for."""
