# An image whose jobs start with their kernels compiled, as any user and on a read-only filesystem.
FROM python:3.12-slim AS base

# Compiled kernels serve only the kind of processor that they were made for. Naming a kind lets the
# machine that builds differ from those that run. This one is any x86 processor with AVX2.
FROM base AS amd64
ENV NUMBA_CPU_NAME=x86-64-v3 \
    NUMBA_CPU_FEATURES=+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt

FROM base AS arm64
ENV NUMBA_CPU_NAME=generic \
    NUMBA_CPU_FEATURES=+neon

FROM ${TARGETARCH}
ARG TORCH="torch --index-url https://download.pytorch.org/whl/cpu"
RUN pip install --no-cache-dir $TORCH
COPY . /usr/src/recsys
RUN pip install --no-cache-dir /usr/src/recsys && python /usr/src/recsys/docker/warm_up.py

USER 65534:65534
WORKDIR /tmp
CMD ["recsys", "--help"]
