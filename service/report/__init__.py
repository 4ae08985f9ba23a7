"""A fit's report. `collect` keeps its `figures` while the fit is at hand, and `page` draws them at any later time."""

# Should a name ever escape as markup, it still could not run or fetch anything.
CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
