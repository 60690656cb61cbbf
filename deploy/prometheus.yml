global:
  scrape_interval: 10s

scrape_configs:
  - job_name: flawscope
    static_configs:
      - targets: [flawscope:9002]
