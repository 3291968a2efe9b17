groups:
  - name: lasthop
    rules:
      - alert: LasthopSilentBacklog
        # Retries to a dead receiver are attempts too, so a backlog with none at all is stuck.
        # The longest default gap is a day: one lone delivery deep in its schedule also fires this.
        expr: |
          max(lasthop_oldest_pending_seconds) > 900
          unless sum(increase(lasthop_attempts_total[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Deliveries are waiting, and no node has attempted any for 15 minutes.

      - alert: LasthopDeadDeliveries
        # The second half sees a series that was born inside the window, which has no increase yet.
        expr: |
          sum(increase(lasthop_deliveries_total{state="dead"}[15m])) > 0
          or sum(lasthop_deliveries_total{state="dead"} unless lasthop_deliveries_total offset 15m) > 0
        labels: {severity: warning}
        annotations:
          summary: Deliveries have been given up. List them with `lasthop deliveries list --state dead`.

      - record: lasthop:refusals:rate5m
        expr: |
          (sum(rate(lasthop_attempts_total{outcome="denied"}[5m])) or vector(0))
          + (sum(rate(lasthop_refused_registrations_total[5m])) or vector(0))
          + (sum(rate(lasthop_proxy_decisions_total{verdict="denied"}[5m])) or vector(0))

      - alert: LasthopRefusalsJumped
        expr: lasthop:refusals:rate5m > 0.1 + 5 * avg_over_time(lasthop:refusals:rate5m[1d] offset 15m)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Policy refuses five times as much as usual. A grant has gone, or someone is probing.

      - alert: LasthopStoreDown
        expr: lasthop_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A node cannot commit, and answers events with 503.
