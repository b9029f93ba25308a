# docker build -t ifac .                                  the model is mounted at /model later
# docker build -t ifac --build-context model=FOLDER .     the model is in the image

# Any image with glibc and Python 3.14.
ARG BASE=docker.io/library/python:3.14-slim

FROM scratch AS model
WORKDIR /

FROM ${BASE} AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/ifac UV_PYTHON_DOWNLOADS=never UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /src
COPY pyproject.toml uv.lock ./
# The optional secret is a CA bundle, for networks that inspect TLS.
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca SSL_CERT_FILE=/run/secrets/ca; fi \
    && python3 -m venv /opt/tools \
    && /opt/tools/bin/pip install --quiet --no-cache-dir 'uv>=0.9,<1' hatchling \
    && /opt/tools/bin/uv sync --quiet --frozen --no-dev --extra postgres --no-install-project
COPY README.md LICENSE ./
COPY ifac ifac
COPY service service
RUN /opt/tools/bin/hatchling build --target wheel \
    && /opt/tools/bin/uv pip install --quiet --python /opt/ifac --no-deps dist/*.whl

FROM ${BASE}
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home ifac \
    && install -d -o ifac -g ifac -m 700 /data
COPY --from=build /opt/ifac /opt/ifac
COPY --from=model --chown=10001:10001 / /model
ENV PATH=/opt/ifac/bin:$PATH PYTHONUNBUFFERED=1 BENTOML_DO_NOT_TRACK=True
USER 10001:10001
# The SQLite log and the keys file are here by default. Only /data and /tmp are written to.
WORKDIR /data
VOLUME /data
EXPOSE 3000
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s \
    CMD ["python3", "-c", "from urllib import request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:3000/readyz')"]
ENTRYPOINT ["ifac"]
CMD ["serve", "/model", "--host", "0.0.0.0"]
