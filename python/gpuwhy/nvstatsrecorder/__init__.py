"""NVStatsRecorder's interface on gpuwhy's recorder. Its programs run with `gpuwhy.` put before the package's name."""
