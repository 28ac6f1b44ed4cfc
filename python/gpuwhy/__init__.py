"""gpuwhy tells why an NVIDIA GPU is not working harder."""
