"""From a text to its assessment: stages, heads, the vote and spans."""
