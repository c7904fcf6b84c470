"""Videos, by FFmpeg through PyAV."""
