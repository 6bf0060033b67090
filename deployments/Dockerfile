# One image for the service, the workers and Prefect. From the repository's root:
#   docker build -f deployments/Dockerfile -t vigil .
# No container engine has built or run this file yet.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0 libgomp1 bubblewrap \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/vigil
RUN pip install --no-cache-dir --constraint /opt/vigil/constraints.txt "/opt/vigil[postgres]" \
    && useradd --system --uid 10001 --home-dir /var/lib/vigil vigil \
    && install -d -o vigil -g vigil -m 0700 /var/lib/vigil

USER vigil
WORKDIR /var/lib/vigil
ENV VIGIL_HOME=/var/lib/vigil DO_NOT_TRACK=true PREFECT_SERVER_ANALYTICS_ENABLED=false
VOLUME /var/lib/vigil
EXPOSE 8470
CMD ["vigil", "serve", "--host", "0.0.0.0"]
