global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alert IfacDown looks for this name.
  - job_name: ifac
    authorization:
      # What `ifac keys add prometheus --role monitor` printed.
      credentials_file: /run/secrets/monitor-key
    # List each replica, not a load balancer: counters belong to one replica.
    static_configs:
      - targets: ["ifac:3000"]
