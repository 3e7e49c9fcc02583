"""What every command that writes cases shares."""
