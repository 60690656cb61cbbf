# RECIPES=/path/to/recipes docker compose -f deploy/compose.yaml up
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
      - 127.0.0.1:8001:9001 # The gateway shares this network, and has no authentication.
    volumes:
      - ${RECIPES:?Set RECIPES to a folder of recipes}:/recipes:ro
      - cache:/cache
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  gateway:
    image: nginxinc/nginx-unprivileged:1.28
    restart: unless-stopped
    network_mode: service:flawscope
    volumes:
      - ./kubernetes/gateway.conf:/etc/nginx/nginx.conf:ro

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
  metrics:
