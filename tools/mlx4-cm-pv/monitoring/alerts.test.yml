# SPDX-License-Identifier: GPL-2.0
# For 'promtool test rules'. Each series has a sample a minute.

rule_files:
  - alerts.yml

tests:
  - name: one reject fires for ten minutes, and redirects never do
    input_series:
      - series: mlx4_cm_pv_function_rejects_total{device="mlx4_0",function="1",direction="received",reason="no_listener"}
        values: 0x4 1x20
      - series: mlx4_cm_pv_function_rejects_total{device="mlx4_0",function="1",direction="received",reason="redirect"}
        values: 0+5x25
    alert_rule_test:
      - { alertname: Mlx4CmPvHandshakesRejected, eval_time: 4m }
      - alertname: Mlx4CmPvHandshakesRejected
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, device: mlx4_0, function: "1", direction: received, reason: no_listener }
            exp_annotations:
              summary: Function 1 of mlx4_0 has received rejects (no_listener). See 'mlx4-cm-pv failures'.
      - { alertname: Mlx4CmPvHandshakesRejected, eval_time: 16m }

  - name: a timeout fires, and a counter that starts again does not
    input_series:
      - series: mlx4_cm_pv_function_timeouts_total{device="mlx4_0",function="1",stage="req"}
        values: 7x2 0x10
      - series: mlx4_cm_pv_function_timeouts_total{device="mlx4_0",function="2",stage="mra"}
        values: 0x4 1x10
    alert_rule_test:
      - alertname: Mlx4CmPvHandshakesUnanswered
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, device: mlx4_0, function: "2", stage: mra }
            exp_annotations:
              summary: Function 2 of mlx4_0 has timeouts (mra). See 'mlx4-cm-pv failures'.

  - name: a full quota fires, and unknown ids do not
    input_series:
      - series: mlx4_cm_pv_function_drops_total{device="mlx4_0",function="1",reason="over_quota"}
        values: 0 0 16
      - series: mlx4_cm_pv_function_drops_total{device="mlx4_0",function="1",reason="unknown_id"}
        values: 0 1 2
    alert_rule_test:
      - alertname: Mlx4CmPvConnectionsRefused
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, device: mlx4_0, function: "1", reason: over_quota }
            exp_annotations:
              summary: The host refuses new connections of function 1 of mlx4_0 (over_quota). See 'mlx4-cm-pv status'.

  - name: steady losses fire, and a burst does not
    input_series:
      - series: mlx4_cm_pv_function_losses_total{device="mlx4_0",function="1",cause="pkey"}
        values: 0+1x15
      - series: mlx4_cm_pv_function_losses_total{device="mlx4_0",function="2",cause="ring_full"}
        values: 0 900x14
    alert_rule_test:
      - { alertname: Mlx4CmPvMessagesLost, eval_time: 3m }
      - alertname: Mlx4CmPvMessagesLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, device: mlx4_0, function: "1", cause: pkey }
            exp_annotations:
              summary: The host keeps losing messages of function 1 of mlx4_0 (pkey). See 'mlx4-cm-pv failures'.

  - name: all states but inherited count towards the quota
    input_series:
      - series: mlx4_cm_pv_function_entries{device="mlx4_0",function="1",state="established"}
        values: 850x10
      - series: mlx4_cm_pv_function_entries{device="mlx4_0",function="1",state="req_sent"}
        values: 100x10
      - series: mlx4_cm_pv_function_quota{device="mlx4_0",function="1"}
        values: 1000x10
      - series: mlx4_cm_pv_function_entries{device="mlx4_0",function="2",state="established"}
        values: 850x10
      - series: mlx4_cm_pv_function_entries{device="mlx4_0",function="2",state="inherited"}
        values: 5000x10
      - series: mlx4_cm_pv_function_quota{device="mlx4_0",function="2"}
        values: 1000x10
    alert_rule_test:
      - { alertname: Mlx4CmPvFunctionNearQuota, eval_time: 4m }
      - alertname: Mlx4CmPvFunctionNearQuota
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, device: mlx4_0, function: "1" }
            exp_annotations:
              summary: Function 1 of mlx4_0 uses 95% of its quota. See 'mlx4-cm-pv quota'.

  - name: only a loaded module has to serve a device
    input_series:
      - { series: 'mlx4_cm_pv_loaded{instance="idle"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_attached_devices{instance="idle"}', values: 0x10 }
      - { series: 'mlx4_cm_pv_loaded{instance="serving"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_attached_devices{instance="serving"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_loaded{instance="unloaded"}', values: 0x10 }
      - { series: 'mlx4_cm_pv_attached_devices{instance="unloaded"}', values: 0x10 }
    alert_rule_test:
      - { alertname: Mlx4CmPvServesNoDevice, eval_time: 4m }
      - alertname: Mlx4CmPvServesNoDevice
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: idle }
            exp_annotations:
              summary: The module is loaded, but serves no device. See 'mlx4-cm-pv check'.

  - name: each of three troubles needs attention
    input_series:
      - { series: 'mlx4_cm_pv_conflicting_livepatches{instance="a"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_upgrade_unfinished{instance="b"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_settings_valid{instance="c"}', values: 0x10 }
      - { series: 'mlx4_cm_pv_conflicting_livepatches{instance="well"}', values: 0x10 }
      - { series: 'mlx4_cm_pv_upgrade_unfinished{instance="well"}', values: 1 0x9 }
      - { series: 'mlx4_cm_pv_settings_valid{instance="well"}', values: 1x10 }
    alert_rule_test:
      - alertname: Mlx4CmPvNeedsAttention
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: &attention
              summary: A livepatch conflicts, an upgrade is unfinished or the settings have a mistake. See 'mlx4-cm-pv check'.
          - { exp_labels: { severity: warning, instance: b }, exp_annotations: *attention }
          - { exp_labels: { severity: warning, instance: c }, exp_annotations: *attention }

  - name: a file that is no longer written
    input_series:
      - { series: 'node_textfile_mtime_seconds{file="/a/mlx4_cm_pv.prom"}', values: 0+60x3 180x10 }
      - { series: 'node_textfile_mtime_seconds{file="/a/apt.prom"}', values: 0x14 }
    alert_rule_test:
      - { alertname: Mlx4CmPvMetricsStale, eval_time: 7m }
      - alertname: Mlx4CmPvMetricsStale
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: warning, file: /a/mlx4_cm_pv.prom }
            exp_annotations:
              summary: The metrics are old. See 'systemctl status mlx4-cm-pv-metrics'.
