"""Plain functions of surfaces and spacing, and the checks behind `ok`."""
