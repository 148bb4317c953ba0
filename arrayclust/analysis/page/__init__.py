"""The report that `Description.to_html` writes."""
