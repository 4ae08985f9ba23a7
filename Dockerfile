ARG BASE_IMAGE=python:3.12-slim

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/regfit
WORKDIR /source
# requirements-scale-out.txt adds Dask and PostgreSQL's driver.
ARG EXTRAS=requirements.txt
COPY requirements*.txt ./
RUN /opt/regfit/bin/pip install --no-cache-dir --requirement requirements.txt --requirement $EXTRAS
COPY pyproject.toml README.md ./
COPY service service
COPY solvers solvers
RUN /opt/regfit/bin/pip install --no-cache-dir --no-deps .

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --no-create-home regfit && install --directory --owner regfit --mode 700 /data
COPY --from=build /opt/regfit /opt/regfit
# Compiled kernels are specific to the CPU, so they are made at the first start and kept with the data.
ENV PATH=/opt/regfit/bin:$PATH \
    REGFIT_HOST=0.0.0.0 \
    REGFIT_PORT=8000 \
    REGFIT_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/data/kernels \
    MPLCONFIGDIR=/data/matplotlib
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=300s \
    CMD python -c "import urllib.request; urllib.request.urlopen('http://127.0.0.1:$REGFIT_PORT/readyz', timeout=5)"
ENTRYPOINT ["regfit"]
CMD ["serve"]
