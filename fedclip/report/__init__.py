"""Self-contained pages and pictures. Every name in them is escaped."""
