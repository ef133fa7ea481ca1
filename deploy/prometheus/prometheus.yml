global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: topicstream
    # Compose's DNS resolves the service name to one A record per replica.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 8000
        refresh_interval: 10s
