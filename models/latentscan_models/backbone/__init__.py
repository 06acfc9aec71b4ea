"""The first layers of a language model: its files, its forward pass, and how they run on a CPU or a GPU."""
