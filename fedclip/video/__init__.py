"""Finding, indexing, decoding and framing videos, on PyAV."""
