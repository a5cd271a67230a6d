# Written by `wardround provision`. README.md says how to use it.
x-wardround: &wardround
  image: localhost/wardround:0.1.0
  pull_policy: never
  user: "${KIT_OWNER:-10001:10001}"  # Whoever owns this folder, and never root.
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]

services:
  site:
    <<: *wardround
    restart: unless-stopped
    command: [site]
    volumes:
      - .:/kit:ro
      - ./state:/kit/state
    healthcheck:
      test: [CMD, wardround, status]
      interval: 30s
      timeout: 20s
      start_period: 60s

  # The steward's commands. It has no network, and it alone may write approvals.
  steward:
    <<: *wardround
    profiles: [steward]
    network_mode: none
    volumes:
      - .:/kit
