# docker build --build-arg ARCH=90 -t sampan . && docker run --rm --gpus all sampan
# No GPU is visible during a build, so ARCH must be your card's compute capability: 80 for an A100, 90 for an H100.
# It needs the NVIDIA Container Toolkit.
FROM debian:12
ARG ARCH=80
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /sampan
COPY . .
RUN scripts/gpu-check --pack=/programs --arch=${ARCH}
CMD ["scripts/gpu-check", "--bin=/programs"]
