FROM python:3.11-slim AS build
# Extras to install, such as `[postgres]` for a store in PostgreSQL.
ARG EXTRAS="[postgres]"
WORKDIR /source
COPY pyproject.toml README.md ./
COPY api api
COPY cost_models cost_models
COPY tiler tiler
RUN python -m venv /opt/tiler && /opt/tiler/bin/pip install --no-cache-dir ".${EXTRAS}"

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home tiler
COPY --from=build /opt/tiler /opt/tiler
# A published port cannot reach the container's loopback.
ENV PATH=/opt/tiler/bin:$PATH TILER_HOST=0.0.0.0 TILER_PORT=8000
USER 10001
WORKDIR /home/tiler
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s \
    CMD no_proxy=127.0.0.1 python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:$TILER_PORT/healthz', timeout=4)"
ENTRYPOINT ["tiler"]
CMD ["serve"]
