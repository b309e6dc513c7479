# Alert rules for Prometheus. Name this file in `rule_files`, and scrape the daemon's HEALTH_PORT
# under the job name `threadhand`.
groups:
  - name: threadhand
    rules:
      - alert: ThreadhandDown
        expr: up{job="threadhand"} == 0 or absent(up{job="threadhand"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: threadhand does not answer. The last lines of its log say why.

      - alert: ThreadhandPlatformDown
        expr: threadhand_chat_ready == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.platform }} is not connected. `threadhand status` says why."

      - alert: ThreadhandNoWorker
        expr: up{job="threadhand"} == 1 unless on (job, instance) threadhand_host_slots > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker takes turns. `threadhand doctor` says why.

      - alert: ThreadhandLoginLost
        expr: threadhand_degraded{kind="login"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The login of {{ $labels.subject }} was refused. Log in again, or renew its key."

      - alert: ThreadhandDegraded
        expr: threadhand_degraded{kind!="login", kind!="platform"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Degraded: {{ $labels.kind }} {{ $labels.subject }}. `threadhand status` says why."

      # The posts of a platform that is down are covered by its own alert.
      - alert: ThreadhandPostsStuck
        expr: threadhand_oldest_unsent_seconds > 600 and threadhand_chat_ready == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A post to {{ $labels.platform }} has been unsent for over ten minutes."

      - alert: ThreadhandCardUnanswered
        expr: threadhand_oldest_card_seconds > 3600
        labels: { severity: info }
        annotations:
          summary: A card has waited for a person for over an hour. `threadhand status` shows where.

      # Nobody has to press Continue, so only the turns of the last day count.
      - alert: ThreadhandTurnsPaused
        expr: >
          threadhand_paused_turns > 0
          unless threadhand_paused_turns <= threadhand_paused_turns offset 1d
        for: 1h
        labels: { severity: info }
        annotations:
          summary: Turns have waited for Continue for over an hour. `threadhand status` shows where.

      - alert: ThreadhandDiskLow
        expr: threadhand_disk_free_bytes < 2 ^ 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: DATA_DIR has under 1 GiB free. Free some space, or lower RETENTION_DAYS.
