"""Which commands only look, and at what. What is not listed here is not one of them."""
