"""The report as a web page. Its charts are inline SVG, so it needs no script and no Matplotlib."""
