#!/usr/bin/env bash
# Assembles a stand-in for the Dockerfile's base, as the buildah image $1. It follows PyTorch's own Dockerfile:
# Ubuntu 22.04, with a conda in /opt/conda into which pip has put PyTorch's wheels.
set -euo pipefail
container=$(buildah from scratch)
trap 'buildah rm "$container" > /dev/null' EXIT
root=$(buildah mount "$container")
debootstrap --variant=minbase --force-check-gpg --include=ca-certificates jammy "$root"

# This machine's way to the registries goes into the stand-in, so that the Dockerfile is built as it is.
bundle=/etc/ssl/host.crt
cp "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$root$bundle"
settings=(--env "SSL_CERT_FILE=$bundle" --env "PIP_CERT=$bundle")
for name in PIP_INDEX_URL PIP_DEFAULT_TIMEOUT UV_DEFAULT_INDEX UV_INDEX_URL UV_HTTP_TIMEOUT; do
    if [ -n "${!name:-}" ]; then settings+=(--env "$name=${!name}"); fi
done
buildah config "${settings[@]}" --workingdir /workspace --env NVIDIA_VISIBLE_DEVICES=all \
    --env LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64 \
    --env PATH=/opt/conda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"

micromamba create --quiet --yes --always-copy --no-pyc --prefix "$root/opt/conda" --relocate-prefix /opt/conda \
    --channel conda-forge python=3.11 pip conda conda-build pyyaml numpy ipython

buildah run --isolation chroot "$container" bash -euc '
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends libjpeg-dev libpng-dev
    rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
    python -m pip install --no-cache-dir --no-compile torch==2.5.1 torchvision==0.20.1 torchaudio==2.5.1
    # The real wheels come from the index of PyTorch, and so have a local version that the lock does not name.
    cd /opt/conda/lib/python3.11/site-packages
    for info in torch{,vision,audio}-*.dist-info; do
        sed -i "s/^Version: .*/&+cu124/" "$info/METADATA"
        mv "$info" "${info%.dist-info}+cu124.dist-info"
    done'
buildah commit --quiet "$container" "$1"
