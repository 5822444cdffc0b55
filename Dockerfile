FROM pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime

# DVC needs git. Triton compiles vLLM's LoRA kernels at run time, with a C compiler.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc git libc6-dev make \
    && rm -rf /var/lib/apt/lists/*

# The image's own environment already holds the locked PyTorch, so the rest is installed beside it.
ENV CTRLCOT_VENV=/opt/conda STACK=paper VLLM=1
WORKDIR /project
# The code comes after the install, so that an edit to it does not install everything again.
COPY Makefile README.md LICENSE pyproject.toml .python-version ./
COPY requirements requirements
COPY scripts scripts
COPY ctrlcot/__init__.py ctrlcot/
RUN UV_NO_CACHE=1 make setup && rm -rf .cache
COPY ctrlcot ctrlcot

# The container runs as the caller, who has no account or home in it. Apptainer does bring the caller's home, whose
# Python packages must not replace ours.
ENV HOME=/tmp USER=ctrlcot DVC_SITE_CACHE_DIR=/tmp/dvc PYTHONNOUSERSITE=1
CMD ["make", "table1"]
