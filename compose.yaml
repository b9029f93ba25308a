# docs/deploying.md shows how to make the keys and the .env file that this needs.
name: ifac

services:
  ifac:
    build: .
    # The model folder and the keys are readable by their owner only.
    user: ${IFAC_USER:?set it to the output of id -u}
    working_dir: /tmp
    environment:
      IFAC_DATABASE_URL: postgresql://ifac@postgres/ifac
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
      IFAC_KEYS_FILE: /etc/ifac/ifac-keys.toml
    volumes:
      - type: bind
        source: ${IFAC_MODEL:?set it to a model folder}
        target: /model
        read_only: true
      # A folder, since `ifac keys` replaces the file, which a mount of the file would not show.
      - type: bind
        source: ./keys
        target: /etc/ifac
        read_only: true
    ports: ["127.0.0.1:3000:3000"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: docker.io/library/postgres:17
    environment:
      POSTGRES_USER: ifac
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: while it sets itself up, the server listens on its socket only.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, ifac]
      interval: 2s
      retries: 30
    restart: unless-stopped

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    secrets: [monitor-key]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: docker.io/grafana/grafana:12.2.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    volumes:
      - ./monitoring/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./monitoring/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3001:3000"]
    restart: unless-stopped

secrets:
  monitor-key:
    environment: IFAC_MONITOR_KEY

volumes:
  postgres:
  prometheus:
  grafana:
