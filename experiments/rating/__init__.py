"""Studies in which people rate blinded highlights, on a page that works offline."""
