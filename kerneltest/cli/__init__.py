"""The `kerneltest` command."""
