# For `promtool test rules`. Each series has one value a minute.
rule_files: [../../deploy/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy daemon, with a restart and a short gap in its connection
    interval: 1m
    input_series:
      - { series: 'up{job="threadhand"}', values: 1+0x10 0 0 1+0x110 }
      - { series: 'threadhand_chat_ready{platform="slack"}', values: 1+0x20 0 0 1+0x100 }
      - { series: 'threadhand_oldest_unsent_seconds{platform="slack"}', values: 2+0x120 }
      - { series: 'threadhand_host_slots{job="threadhand", host="a"}', values: 8+0x40 0 0 8+0x80 }
      - { series: threadhand_oldest_card_seconds, values: 0+60x50 0+0x70 }
      - { series: threadhand_paused_turns, values: 1+0x30 0+0x90 }
      - { series: threadhand_disk_free_bytes, values: 5000000000+0x120 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: [] }

  - name: a daemon that stops answering
    interval: 1m
    input_series:
      - { series: 'up{job="threadhand"}', values: 1 0+0x10 }
    alert_rule_test:
      - alertname: ThreadhandDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, job: threadhand }
            exp_annotations: &down
              summary: threadhand does not answer. The last lines of its log say why.

  - name: a hub whose last worker has gone
    interval: 1m
    input_series:
      - { series: 'up{job="threadhand"}', values: 1+0x10 }
      - { series: 'threadhand_host_slots{job="threadhand", host="a"}', values: 8 stale }
    alert_rule_test:
      - alertname: ThreadhandNoWorker
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, job: threadhand }
            exp_annotations:
              summary: No worker takes turns. `threadhand doctor` says why.

  - name: a daemon that is not scraped at all
    interval: 1m
    input_series:
      - { series: 'up{job="other"}', values: 1+0x10 }
    alert_rule_test:
      - alertname: ThreadhandDown
        eval_time: 7m
        exp_alerts:
          - { exp_labels: { severity: critical, job: threadhand }, exp_annotations: *down }

  - name: each fault has one alert
    interval: 1m
    input_series:
      - { series: 'threadhand_chat_ready{platform="slack"}', values: 0+0x70 }
      - { series: 'threadhand_chat_ready{platform="discord"}', values: 1+0x70 }
      - { series: 'threadhand_oldest_unsent_seconds{platform="slack"}', values: 0+60x70 }
      - { series: 'threadhand_oldest_unsent_seconds{platform="discord"}', values: 0+60x70 }
      - { series: 'threadhand_degraded{kind="platform", subject="slack"}', values: 1+0x70 }
      - { series: 'threadhand_degraded{kind="login", subject="claude"}', values: 1+0x70 }
      - { series: 'threadhand_degraded{kind="channel", subject="C1"}', values: 1+0x70 }
      - { series: threadhand_oldest_card_seconds, values: 0+60x70 }
      - { series: threadhand_paused_turns, values: 1+0x70 }
      - { series: threadhand_disk_free_bytes, values: 1000000000+0x70 }
    alert_rule_test:
      - alertname: ThreadhandPlatformDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, platform: slack }
            exp_annotations:
              summary: slack is not connected. `threadhand status` says why.
      - alertname: ThreadhandLoginLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, kind: login, subject: claude }
            exp_annotations:
              summary: The login of claude was refused. Log in again, or renew its key.
      - alertname: ThreadhandDegraded
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, kind: channel, subject: C1 }
            exp_annotations:
              summary: "Degraded: channel C1. `threadhand status` says why."
      - alertname: ThreadhandPostsStuck
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: warning, platform: discord }
            exp_annotations:
              summary: A post to discord has been unsent for over ten minutes.
      - alertname: ThreadhandCardUnanswered
        eval_time: 62m
        exp_alerts:
          - exp_labels: { severity: info }
            exp_annotations:
              summary: A card has waited for a person for over an hour. `threadhand status` shows where.
      - alertname: ThreadhandTurnsPaused
        eval_time: 62m
        exp_alerts: &paused
          - exp_labels: { severity: info }
            exp_annotations:
              summary: Turns have waited for Continue for over an hour. `threadhand status` shows where.
      - alertname: ThreadhandDiskLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: DATA_DIR has under 1 GiB free. Free some space, or lower RETENTION_DAYS.

  - name: a paused turn that nobody wants is forgotten after a day, but a new one is not
    interval: 1m
    input_series:
      - { series: threadhand_paused_turns, values: 1+0x1560 2+0x120 }
    alert_rule_test:
      - { alertname: ThreadhandTurnsPaused, eval_time: 25h, exp_alerts: [] }
      - { alertname: ThreadhandTurnsPaused, eval_time: 28h, exp_alerts: *paused }
