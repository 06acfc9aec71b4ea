"""From text to tokens, sentences and chunks. No torch."""
