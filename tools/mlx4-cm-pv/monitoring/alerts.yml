# SPDX-License-Identifier: GPL-2.0
# Prometheus alert rules for the metrics of mlx4-cm-pv(8).

groups:
  # One failure fires none of these, even as increase() extrapolates it. The
  # product with function_info, which is 1, adds the function's name.
  - name: mlx4_cm_pv_functions
    rules:
      # A redirect is how SRP ordinarily connects.
      - alert: Mlx4CmPvHandshakesRejected
        expr: >-
          (increase(mlx4_cm_pv_function_rejects_total{reason!="redirect"}[10m]) >= 3)
          * ignoring (direction, reason, name, pci_address) group_left (name) mlx4_cm_pv_function_info
        labels:
          severity: warning
        annotations:
          summary: >-
            Function {{ $labels.function }}{{ with $labels.name }} ({{ . }}){{ end }}
            of {{ $labels.device }} has {{ $labels.direction }} rejects ({{ $labels.reason }}).
            See 'mlx4-cm-pv failures'.

      - alert: Mlx4CmPvHandshakesUnanswered
        expr: >-
          (increase(mlx4_cm_pv_function_timeouts_total[10m]) >= 3)
          * ignoring (stage, name, pci_address) group_left (name) mlx4_cm_pv_function_info
        labels:
          severity: warning
        annotations:
          summary: >-
            Function {{ $labels.function }}{{ with $labels.name }} ({{ . }}){{ end }}
            of {{ $labels.device }} has timeouts ({{ $labels.stage }}). See 'mlx4-cm-pv failures'.

      # These are messages, and one connection sends its REQ up to 16 times.
      - alert: Mlx4CmPvConnectionsRefused
        expr: >-
          (increase(mlx4_cm_pv_function_drops_total{reason=~"over_quota|no_memory"}[10m]) >= 3 * 16)
          * ignoring (reason, name, pci_address) group_left (name) mlx4_cm_pv_function_info
        labels:
          severity: critical
        annotations:
          summary: >-
            The host refuses new connections of function
            {{ $labels.function }}{{ with $labels.name }} ({{ . }}){{ end }}
            of {{ $labels.device }} ({{ $labels.reason }}). See 'mlx4-cm-pv status'.

      # One loss costs a resend, so only a run of them is worth an alert.
      - alert: Mlx4CmPvMessagesLost
        expr: >-
          (increase(mlx4_cm_pv_function_losses_total[5m]) > 0)
          * ignoring (cause, name, pci_address) group_left (name) mlx4_cm_pv_function_info
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            The host keeps losing messages of function
            {{ $labels.function }}{{ with $labels.name }} ({{ . }}){{ end }}
            of {{ $labels.device }} ({{ $labels.cause }}). See 'mlx4-cm-pv failures'.

      # A full function gives up its other entries, so only these can cause a refusal.
      - alert: Mlx4CmPvFunctionNearQuota
        expr: >-
          (mlx4_cm_pv_function_live_entries / mlx4_cm_pv_function_quota >= 0.9)
          * ignoring (name, pci_address) group_left (name) mlx4_cm_pv_function_info
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Function {{ $labels.function }}{{ with $labels.name }} ({{ . }}){{ end }}
            of {{ $labels.device }} uses {{ $value | humanizePercentage }} of its quota.
            See 'mlx4-cm-pv quota'.

  # The command defines health. Between them, the first four fire for each line
  # that fails in 'mlx4-cm-pv check --health', and for nothing else.
  - name: mlx4_cm_pv_health
    rules:
      - alert: Mlx4CmPvNotLoaded
        expr: mlx4_cm_pv_loaded == 0 and ignoring (check) mlx4_cm_pv_check_failed{check="running"}
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The module is not loaded, so the C code serves. See 'mlx4-cm-pv check'.

      - alert: Mlx4CmPvServesNoDevice
        expr: >-
          mlx4_cm_pv_loaded == 1 and mlx4_cm_pv_attached_devices == 0
          and ignoring (check, device) mlx4_cm_pv_check_failed{check=~"running|device"}
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The module is loaded, but serves no device. See 'mlx4-cm-pv check'.

      - alert: Mlx4CmPvDeviceNotServed
        expr: >-
          mlx4_cm_pv_check_failed{check="device"}
          and ignoring (check, device) mlx4_cm_pv_attached_devices > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            The module does not serve {{ or $labels.device "a device" }}. See 'mlx4-cm-pv check'.

      - alert: Mlx4CmPvNeedsAttention
        expr: mlx4_cm_pv_check_failed{check!~"running|device"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The check of the {{ $labels.check }} fails. See 'mlx4-cm-pv check'.

      # The collector goes on serving an old file, which would hide all of the above.
      - alert: Mlx4CmPvMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?mlx4_cm_pv.prom"} > 300
        labels:
          severity: warning
        annotations:
          summary: The metrics are old. See 'systemctl status mlx4-cm-pv-metrics'.
