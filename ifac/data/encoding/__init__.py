"""From values as users write them to the arrays that every later step works on."""
