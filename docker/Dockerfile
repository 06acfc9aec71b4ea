# From the root of the checkout:
#   docker build -f docker/Dockerfile --target service -t latentscan:service .   the API and extraction; no model
#   docker build -f docker/Dockerfile --target cpu -t latentscan:cpu .
#   docker build -f docker/Dockerfile --target cuda -t latentscan:cuda .
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM ${PYTHON_IMAGE} AS base
# Models lie apart from the bundle cache, so that a volume for that cache neither copies nor hides them.
ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PIP_CONSTRAINT=/requirements.lock \
    HF_HOME=/opt/models LATENTSCAN_CACHE_DIR=/var/cache/latentscan
RUN useradd --uid 10001 --create-home latentscan && install --directory --owner latentscan "$HF_HOME" "$LATENTSCAN_CACHE_DIR"
COPY --chmod=644 requirements.lock docker/seed_registry.py /
WORKDIR /home/latentscan
ENTRYPOINT ["latentscan"]

FROM base AS service
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install "$(ls /wheel/*.whl)[server,extraction]"
USER 10001
EXPOSE 8000
CMD ["serve", "--host", "0.0.0.0"]

# torch's wheel brings the CUDA libraries and the host brings the driver. Triton builds its launchers with gcc.
FROM base AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LATENTSCAN_DEVICE=cuda
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
RUN pip install torch
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install "$(ls /wheel/*.whl)[worker]"
USER 10001
ARG PREFETCH=default
RUN latentscan prefetch ${PREFETCH}
HEALTHCHECK --interval=30s --timeout=20s --start-period=5m CMD ["latentscan", "health"]
CMD ["worker"]

# The S3 server of compose.yaml.
FROM mambaorg/micromamba:2 AS s3
RUN micromamba install --yes --name base --override-channels -c conda-forge seaweedfs=4.18 \
    && micromamba clean --all --yes && mkdir /home/mambauser/data
WORKDIR /home/mambauser/data

FROM base AS cpu
ARG TORCH_CPU_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-deps torch --index-url "${TORCH_CPU_INDEX}"
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install "$(ls /wheel/*.whl)[worker]"
USER 10001
ARG PREFETCH=default
RUN latentscan prefetch ${PREFETCH}
HEALTHCHECK --interval=30s --timeout=20s --start-period=5m CMD ["latentscan", "health"]
CMD ["worker"]
