# From the root of the checkout:
#   docker build -f docker/Dockerfile --target cpu -t latentscan:cpu .
#   docker build -f docker/Dockerfile --target cuda -t latentscan:cuda .
ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM ${PYTHON_IMAGE} AS base
ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
RUN useradd --uid 10001 --create-home latentscan
COPY --chmod=644 docker/seed_registry.py /
WORKDIR /home/latentscan
HEALTHCHECK --interval=30s --timeout=20s --start-period=5m CMD ["latentscan", "health"]
ENTRYPOINT ["latentscan"]
CMD ["worker"]

# torch's wheel brings the CUDA libraries and the host brings the driver. Triton builds its launchers with gcc.
FROM base AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LATENTSCAN_DEVICE=cuda
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
RUN pip install torch
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install "$(ls /wheel/*.whl)[worker]"
USER 10001
ARG PREFETCH=default
RUN latentscan prefetch ${PREFETCH}

# The S3 server of compose.yaml. MinIO no longer publishes images; conda-forge still has its build.
FROM mambaorg/micromamba:2 AS s3
RUN micromamba install --yes --name base --override-channels -c conda-forge minio-server \
    && micromamba clean --all --yes && mkdir /home/mambauser/data
CMD ["minio", "server", "/home/mambauser/data"]

FROM base AS cpu
RUN pip install torch --index-url https://download.pytorch.org/whl/cpu
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install "$(ls /wheel/*.whl)[worker]"
USER 10001
ARG PREFETCH=default
RUN latentscan prefetch ${PREFETCH}
