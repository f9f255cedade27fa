# docker build -t sampan . && docker run --rm --gpus all sampan
# This file has not been built yet. docs/gpu.md says more.
FROM debian:12
ARG ARCH=80
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /sampan
COPY . .
RUN scripts/gpu-check --pack=/programs --arch=${ARCH}
CMD ["scripts/gpu-check", "--bin=/programs"]
