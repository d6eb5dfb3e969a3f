"""The report as a web page. Its charts are SVG images, so it needs no script and no Matplotlib."""

#: The name of the page in a run folder.
PAGE = "report.html"
