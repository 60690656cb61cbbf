"""What `inspect --out` writes: overlays, masks, a CSV table and an HTML page."""
