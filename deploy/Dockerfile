# Build from the repository's root: docker build -f deploy/Dockerfile -t flawscope .
FROM nvcr.io/nvidia/tritonserver:26.08-py3

COPY . /opt/flawscope
# A plan loads only in the TensorRT that built it, so the builder must be the image's own version.
# The image has the server already: the `serve` extra would add a second one.
# hadolint ignore=DL3013
RUN python3 -m pip install --no-cache-dir \
        "/opt/flawscope[tensorrt]" /opt/flawscope/client "tensorrt==${TRT_VERSION:?}" "numpy<2" \
    && useradd --uid 10001 --create-home flawscope \
    && install -d -o flawscope /cache

USER 10001
ENV FLAWSCOPE_CACHE=/cache HF_HOME=/cache/huggingface
VOLUME /cache
HEALTHCHECK --start-period=30m CMD ["curl", "-sf", "http://127.0.0.1:8000/v2/models/inspect/ready"]
ENTRYPOINT ["flawscope"]
CMD ["serve", "/recipes"]
