# MODELS=/path/to/models docker compose up --build
services:
  lodserve:
    build: .
    image: lodserve
    ports:
      - 127.0.0.1:8000:8000  # set LODSERVE_API_KEY before you open it to other machines
    volumes:
      - type: bind
        source: ${MODELS:?set MODELS to a folder of models}
        target: /models
        read_only: true
    environment:
      - LODSERVE_API_KEY
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    restart: unless-stopped
    stop_grace_period: 35s  # LODSERVE_SHUTDOWN_TIMEOUT is 30
