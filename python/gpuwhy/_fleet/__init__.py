"""`gpuwhy fleet`: many recordings at once, on Dask. docs/fleet.md describes it."""
