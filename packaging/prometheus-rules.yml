# Example alerts for debwright's /metrics. List this file under `rule_files` in prometheus.yml.
groups:
  - name: debwright
    rules:
      - alert: DebwrightDown
        expr: up{job="debwright"} == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: debwright on {{ $labels.instance }} does not respond, so no other alert can fire.

      # A run that finds nothing to release is a success. Two days suit a nightly schedule.
      - alert: DebwrightNoSuccess
        expr: >
          time() - debwright_last_success_timestamp_seconds > 2 * 86400
          and debwright_next_firing_timestamp_seconds
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.project }} has had no successful run for two days."
          description: See `debwright status` and `debwright history {{ $labels.project }}`.

      - alert: DebwrightPromotionFailing
        expr: debwright_promotion_failing == 1
        labels:
          severity: warning
        annotations:
          summary: The last promotion into {{ $labels.channel }} has failed.
          description: See `debwright status`.

      - alert: DebwrightOutboxStuck
        expr: time() - debwright_outbox_oldest_waiting_timestamp_seconds > 3600
        labels:
          severity: warning
        annotations:
          summary: A notification has waited for {{ $value | humanizeDuration }}.
          description: "`debwright notify list` shows the endpoint and its last error."

      - alert: DebwrightKeyExpiring
        expr: debwright_signing_key_expiry_timestamp_seconds - time() < 30 * 86400
        labels:
          severity: warning
        annotations:
          summary: A signing key of the APT repository expires within 30 days, or has expired.
          description: Extend or rotate the key, then run `debwright repo sign`.

      - alert: DebwrightRepositoryUnreadable
        expr: debwright_repository_readable == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: The APT repository or its keys cannot be read.
          description: See `debwright status` and `debwright repo verify`.

      - alert: DebwrightRepositoryDatedInFuture
        expr: debwright_repository_dated_in_future == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: apt refuses the repository, because its date is in the future.
          description: Check the clock. If the clock is correct, run `debwright repo sign --force`.
