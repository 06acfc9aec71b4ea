"""Which extra brings a library that the light install lacks."""

# By import name, under the smallest extra that has it. A test holds this to pyproject.toml.
MODULES = {
    "s3": {"boto3", "botocore"},
    "files": {"lxml", "pypdf", "pypdfium2"},
    "server": {"alembic", "fastapi", "starlette", "standardwebhooks", "uvicorn", "prometheus_client"},
    "extraction": {"celery", "kombu", "psutil"},
    "worker": {
        *("confusable_homoglyphs", "huggingface_hub", "matplotlib", "numpy", "safetensors", "scipy", "sklearn"),
        *("tokenizers", "torch", "transformers"),
    },
    "mcp": {"mcp"},
    "langchain": {"langchain_core"},
    "llamaindex": {"llama_index"},
}


def advice(error: ModuleNotFoundError) -> str | None:
    """What to install to get the missing module, or None if no extra has it."""
    module = (error.name or "").partition(".")[0]
    for extra, modules in MODULES.items():
        if module in modules:
            return f'this needs {module}, from the `{extra}` extra. In the checkout, run: pip install ".[{extra}]"'
    return None
