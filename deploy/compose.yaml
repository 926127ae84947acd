# Untested. The password goes into a URL, so make it of letters and digits.
# Set POSTGRES_PASSWORD, TURNKEEPER_API_KEY and OPENAI_API_KEY, then: docker compose -f deploy/compose.yaml up
# To sign in to the console: docker compose -f deploy/compose.yaml exec first turnkeeper console
x-node: &node
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on: {database: {condition: service_healthy}}
  volumes: ["home:/data", "./config.toml:/data/config.toml:ro"]
  environment:
    DATABASE_URL: postgresql://postgres:${POSTGRES_PASSWORD:?}@database/postgres
    TURNKEEPER_API_KEY: ${TURNKEEPER_API_KEY:?}
    OPENAI_API_KEY: ${OPENAI_API_KEY:?}

services:
  first: {<<: *node, ports: ["127.0.0.1:8642:8642"]}
  second: {<<: *node, ports: ["127.0.0.1:8643:8642"]}
  database:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}"}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck: {test: pg_isready -h 127.0.0.1 -U postgres, interval: 2s}

volumes: {home: {}, database: {}}
