"""Plain functions of a mask or a look, and the checks behind `ok`."""
