"""Surface and drusen analysis of OCT scans."""
