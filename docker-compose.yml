services:
  regfit:
    build: .
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      # Left empty, a key is made: docker compose exec regfit cat /data/api-key
      REGFIT_API_KEYS: ${REGFIT_API_KEYS:-}
    volumes:
      - data:/data
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    # Longer than REGFIT_DRAIN_SECONDS.
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  data:
