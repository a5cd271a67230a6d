# A coordinator and three simulated hospitals, each in its own container:
#
#   docker compose up --build
#
# When the `study` service has finished, the report is at http://localhost:8080/demo/report.html.
# `docker compose down --volumes` removes everything. For real hospitals, see docs/deploy-coordinator.md.

x-wardround: &wardround
  image: localhost/wardround:0.1.0
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:size=256m"]
  mem_limit: 2g
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "5" }

x-service: &service
  <<: *wardround
  restart: unless-stopped
  depends_on:
    setup: { condition: service_completed_successfully }
  healthcheck:
    test: [CMD, wardround, status]
    interval: 15s
    timeout: 20s
    start_period: 90s

services:
  # Makes the keys and the simulated tables, and approves the study. Only the demo has such a service.
  setup:
    <<: *wardround
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${WARDROUND_BASE_IMAGE:-python:3.11-slim-bookworm}
    entrypoint: [python, /opt/wardround/demo.py]
    network_mode: none
    volumes:
      - coordinator:/demo/coordinator
      - alder:/demo/alder
      - alder-state:/demo/alder-state
      - birch:/demo/birch
      - birch-state:/demo/birch-state
      - cedar:/demo/cedar
      - cedar-state:/demo/cedar-state

  coordinator:
    <<: *service
    command: [coordinator]
    networks: [alder, birch, cedar]
    volumes: [coordinator:/kit:ro, coordinator-state:/kit/state]

  # Each hospital has its own kit and table, read-only, and shares a network with the coordinator alone.
  alder:
    <<: *service
    command: [site]
    networks: [alder]
    volumes: [alder:/kit:ro, alder-state:/kit/state]

  birch:
    <<: *service
    command: [site]
    networks: [birch]
    volumes: [birch:/kit:ro, birch-state:/kit/state]

  cedar:
    <<: *service
    command: [site]
    networks: [cedar]
    volumes: [cedar:/kit:ro, cedar-state:/kit/state]

  # Studies are submitted on the coordinator's loopback, so this shares its network.
  study:
    <<: *wardround
    entrypoint: [sh, -c]
    command:
      - test -f runs/demo/results.json || wardround run study.toml --engine remote --out runs/demo --resume
    network_mode: service:coordinator
    depends_on:
      coordinator: { condition: service_healthy }
    volumes: [coordinator:/kit:ro, coordinator-state:/kit/state, runs:/kit/runs]

  report:
    <<: *wardround
    entrypoint: [python, -m, http.server, "8080", --directory, /kit/runs]
    depends_on:
      study: { condition: service_completed_successfully }
    networks: [report]
    ports: ["127.0.0.1:${WARDROUND_REPORT_PORT:-8080}:8080"]
    volumes: [runs:/kit/runs:ro]

networks:
  alder: { internal: true }
  birch: { internal: true }
  cedar: { internal: true }
  report: {}

volumes:
  coordinator:
  coordinator-state:
  runs:
  alder:
  alder-state:
  birch:
  birch-state:
  cedar:
  cedar-state:
