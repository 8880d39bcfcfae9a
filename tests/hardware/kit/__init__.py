"""The hardware kit. See docs/hardware.md."""
