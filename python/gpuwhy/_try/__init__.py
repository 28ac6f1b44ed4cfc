"""`gpuwhy try`: applies the fixes that the findings name, and measures what they gain."""
