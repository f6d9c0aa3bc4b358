"""Start-up, files, threads and hardware."""
