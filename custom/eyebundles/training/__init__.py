"""Multi-task training that knows nothing about eyes."""
