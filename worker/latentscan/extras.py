"""Which extra brings a library that the light install lacks."""

# By import name, under the extra that its users most likely lack. A test holds this to pyproject.toml.
MODULES = {
    "s3": {"boto3", "botocore"},
    "files": {
        *("PIL", "compressed_rtf", "cv2", "fontTools", "lxml", "olefile", "onnxruntime", "pyarrow", "pypdf"),
        *("pypdfium2", "rapidocr", "xlrd"),
    },
    "server": {
        *("alembic", "fastapi", "itsdangerous", "secure", "standardwebhooks", "starlette", "uvicorn", "wtforms"),
    },
    "worker": {
        *("celery", "confusable_homoglyphs", "huggingface_hub", "kombu", "matplotlib", "numpy", "prometheus_client"),
        *("safetensors", "scipy", "sklearn", "tokenizers", "torch", "transformers"),
    },
    "mcp": {"mcp", "mcp_types"},
    "langchain": {"langchain_core"},
    "llamaindex": {"llama_index"},
}


def advice(error: ModuleNotFoundError) -> str | None:
    """What to install to get the missing module, or None if no extra has it."""
    module = (error.name or "").partition(".")[0]
    for extra, modules in MODULES.items():
        if module in modules:
            return how_to_install(module, extra)
    return None


def how_to_install(module: str, extra: str) -> str:
    return f'this needs {module}, from the `{extra}` extra. In the checkout, run: pip install ".[{extra}]"'
