# RECIPES=/path/to/recipes SECRETS=/path/to/secrets docker compose -f deploy/compose.yaml up
services:
  flawscope:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: flawscope
    restart: unless-stopped
    shm_size: 2gb # Triton's Python backends pass tensors through it.
    stop_grace_period: 15s
    ports:
      - 8001:8001
      - 8080:8080 # the console
    volumes:
      - ${RECIPES:?Set RECIPES to a folder of recipes}:/recipes # The console publishes there.
      - ${SECRETS:?Set SECRETS to a folder with tls.crt, tls.key and token}:/secrets:ro
      - cache:/cache
      - records:/records
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - metrics:/prometheus

volumes:
  cache:
  records:
  metrics:
