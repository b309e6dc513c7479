"""What a turn changed, whose change it is, and how to put it back."""
