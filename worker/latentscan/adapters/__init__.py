"""Transformers for LangChain and LlamaIndex. Each module needs the extra of its name."""
