# The same image runs on CPU and GPU, because PyTorch's Linux wheels include the CUDA libraries.
FROM python:3.14-slim AS build
RUN python -m venv /opt/topicstream
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip /opt/topicstream/bin/pip install -c constraints.txt .

FROM python:3.14-slim
# Create /models with the right owner, because a named volume inherits the owner of its mount point.
RUN useradd --uid 10001 --create-home topicstream && install -d -o topicstream /models
COPY --from=build /opt/topicstream /opt/topicstream
ENV PATH=/opt/topicstream/bin:$PATH HF_HOME=/models
USER 10001
WORKDIR /home/topicstream
EXPOSE 8000
# --start-period allows for the download of the model's backbone on the first start.
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m \
    CMD ["python", "-c", "import http.client as h, os, sys; c = h.HTTPConnection('127.0.0.1', int(os.getenv('TOPICSTREAM_HTTP_PORT') or 8000)); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["topicstream"]
CMD ["worker"]
