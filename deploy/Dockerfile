# Untested. Build from the project's root: docker build -f deploy/Dockerfile .
# To sign in to the console: docker exec CONTAINER turnkeeper console
FROM python:3.11-slim
RUN apt-get update && apt-get install -y --no-install-recommends bubblewrap curl git && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY src /src/src
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[cluster,telegram,discord,slack,matrix,mcp,otel]' \
    && useradd --create-home turnkeeper && install -d -o turnkeeper -m 700 /data
USER turnkeeper
ENV TURNKEEPER_HOME=/data
VOLUME /data
EXPOSE 8642
HEALTHCHECK CMD curl -fs http://127.0.0.1:8642/health
CMD ["turnkeeper", "serve"]
