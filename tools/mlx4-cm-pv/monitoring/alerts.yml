# SPDX-License-Identifier: GPL-2.0
# Prometheus alert rules for the metrics of mlx4-cm-pv(8).

groups:
  - name: mlx4_cm_pv
    rules:
      # A redirect is how SRP ordinarily connects.
      - alert: Mlx4CmPvHandshakesRejected
        expr: increase(mlx4_cm_pv_function_rejects_total{reason!="redirect"}[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: >-
            Function {{ $labels.function }} of {{ $labels.device }} has {{ $labels.direction }}
            rejects ({{ $labels.reason }}). See 'mlx4-cm-pv failures'.

      - alert: Mlx4CmPvHandshakesUnanswered
        expr: increase(mlx4_cm_pv_function_timeouts_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: >-
            Function {{ $labels.function }} of {{ $labels.device }} has timeouts
            ({{ $labels.stage }}). See 'mlx4-cm-pv failures'.

      - alert: Mlx4CmPvConnectionsRefused
        expr: increase(mlx4_cm_pv_function_drops_total{reason=~"over_quota|no_memory"}[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: >-
            The host refuses new connections of function {{ $labels.function }} of
            {{ $labels.device }} ({{ $labels.reason }}). See 'mlx4-cm-pv status'.

      # One loss costs a resend, so only a run of them is worth an alert.
      - alert: Mlx4CmPvMessagesLost
        expr: increase(mlx4_cm_pv_function_losses_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            The host keeps losing messages of function {{ $labels.function }} of
            {{ $labels.device }} ({{ $labels.cause }}). See 'mlx4-cm-pv failures'.

      # Inherited entries are outside the quota.
      - alert: Mlx4CmPvFunctionNearQuota
        expr: >-
          sum without (state) (mlx4_cm_pv_function_entries{state!="inherited"})
          / mlx4_cm_pv_function_quota >= 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Function {{ $labels.function }} of {{ $labels.device }} uses
            {{ $value | humanizePercentage }} of its quota. See 'mlx4-cm-pv quota'.

      - alert: Mlx4CmPvServesNoDevice
        expr: mlx4_cm_pv_loaded == 1 and mlx4_cm_pv_attached_devices == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The module is loaded, but serves no device. See 'mlx4-cm-pv check'.

      - alert: Mlx4CmPvNeedsAttention
        expr: >-
          mlx4_cm_pv_conflicting_livepatches > 0 or mlx4_cm_pv_upgrade_unfinished == 1
          or mlx4_cm_pv_settings_valid == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            A livepatch conflicts, an upgrade is unfinished or the settings have a mistake.
            See 'mlx4-cm-pv check'.

      # The collector goes on serving an old file, which would hide all of the above.
      - alert: Mlx4CmPvMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?mlx4_cm_pv.prom"} > 300
        labels:
          severity: warning
        annotations:
          summary: The metrics are old. See 'systemctl status mlx4-cm-pv-metrics'.
