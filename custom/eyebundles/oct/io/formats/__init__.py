"""One reader for each family of OCT files. Each opens the header and gives a `StoredScan` for every scan."""
