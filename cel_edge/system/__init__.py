"""The operating system: files, threads, memory and the GPU driver."""
