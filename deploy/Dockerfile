# One image for both sides. From the top of the repository:
#   docker build -f deploy/Dockerfile -t localhost/wardround:0.1.0 .
# BASE is any Debian image with Python 3.11 and its venv module.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

# nginx stands in front of the coordinator, and LightGBM needs OpenMP.
RUN apt-get update \
 && apt-get install -y --no-install-recommends nginx-light libgomp1 \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --no-create-home --home-dir /tmp wardround \
 && python3 -m venv /opt/wardround
ENV PATH=/opt/wardround/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# The dependencies come first, so that a change to the code does not fetch them again. `make lock` writes their list.
COPY deploy/requirements.lock /opt/wardround/
RUN pip install --no-cache-dir --require-hashes --only-binary :all: -r /opt/wardround/requirements.lock

# Only the gatan model needs torch, which is not in the lock file: --build-arg TORCH=torch
ARG TORCH=
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN if [ -n "$TORCH" ]; then pip install --no-cache-dir --index-url "$TORCH_INDEX" "$TORCH"; fi

COPY . /src/
# This step downloads nothing. A new volume takes its owner from the folder that it covers.
RUN pip install --no-cache-dir --no-index --no-deps --no-build-isolation /src && pip check \
 && python /src/deploy/sbom.py > /opt/wardround/sbom.cdx.json \
 && mv /src/deploy/demo.py /opt/wardround/ && rm -rf /src \
 && install -d -o wardround -g wardround /kit /kit/state /kit/runs \
      /demo/coordinator /demo/alder /demo/birch /demo/cedar \
      /demo/alder-state /demo/birch-state /demo/cedar-state

USER 10001:10001
ENV WARDROUND_KIT=/kit HOME=/tmp PYTHONUNBUFFERED=1
WORKDIR /kit
ENTRYPOINT ["wardround"]
