# Build from the repository's root: docker build -f deploy/Dockerfile -t flawscope .
FROM nvcr.io/nvidia/tritonserver:26.08-py3

COPY . /opt/flawscope
# A plan loads only in the TensorRT that built it, so the builder must be the image's own version.
# The image has the server already: the `serve` extra would add a second one.
# hadolint ignore=DL3013
RUN python3 -m pip install --no-cache-dir \
        "/opt/flawscope[console,tensorrt]" /opt/flawscope/client "tensorrt==${TRT_VERSION:?}" "numpy<2" psutil \
    && useradd --uid 10001 --create-home flawscope \
    && install -d -o flawscope /cache /records /recipes

USER 10001
ENV FLAWSCOPE_CACHE=/cache FLAWSCOPE_RECORDS=/records HF_HOME=/cache/huggingface
VOLUME /cache /records
HEALTHCHECK --start-period=30m CMD ["curl", "-sf", "http://127.0.0.1:9002/ready"]
ENTRYPOINT ["flawscope"]
CMD ["serve", "/recipes", "--host=0.0.0.0", "--monitor=0.0.0.0:9002", \
     "--console-host=0.0.0.0", "--console-port=8080", \
     "--tls-cert=/secrets/tls.crt", "--tls-key=/secrets/tls.key", "--token-file=/secrets/token"]
