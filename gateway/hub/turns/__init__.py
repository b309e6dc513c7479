"""What every turn goes through: it is submitted, admitted and closed."""
