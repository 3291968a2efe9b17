ip: 127.0.0.1
allow_ranges: [127.0.0.1/32]
allow_missing_role: true
transport_max_idle_conns: 1024
transport_max_idle_conns_per_host: 1024
