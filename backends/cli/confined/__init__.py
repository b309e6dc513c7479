"""What every CLI needs in order to run in a conversation's sandbox."""
