"""The run folder, and the only code that knows its format."""
