# SPDX-License-Identifier: GPL-2.0
# For 'promtool test rules'. Each series has a sample a minute.

rule_files:
  - alerts.yml

tests:
  - name: three rejects fire for ten minutes, and redirects never do
    input_series:
      - &web
        series: mlx4_cm_pv_function_info{device="mlx4_0",function="1",pci_address="0000:03:00.1",name="web-1"}
        values: 1x30
      - series: mlx4_cm_pv_function_rejects_total{device="mlx4_0",function="1",direction="received",reason="no_listener"}
        values: 0x4 3x20
      - series: mlx4_cm_pv_function_rejects_total{device="mlx4_0",function="1",direction="received",reason="redirect"}
        values: 0+5x25
    alert_rule_test:
      - { alertname: Mlx4CmPvHandshakesRejected, eval_time: 4m }
      - alertname: Mlx4CmPvHandshakesRejected
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, device: mlx4_0, function: "1", name: web-1, direction: received, reason: no_listener }
            exp_annotations:
              summary: Function 1 (web-1) of mlx4_0 has received rejects (no_listener). See 'mlx4-cm-pv failures'.
      - { alertname: Mlx4CmPvHandshakesRejected, eval_time: 16m }

  - name: timeouts fire, and a counter that starts again does not
    input_series:
      - *web
      - &unnamed
        series: mlx4_cm_pv_function_info{device="mlx4_0",function="2"}
        values: 1x30
      - series: mlx4_cm_pv_function_timeouts_total{device="mlx4_0",function="1",stage="req"}
        values: 7x2 0x10
      - series: mlx4_cm_pv_function_timeouts_total{device="mlx4_0",function="2",stage="mra"}
        values: 0x2 1 2 3x10
    alert_rule_test:
      - alertname: Mlx4CmPvHandshakesUnanswered
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, device: mlx4_0, function: "2", stage: mra }
            exp_annotations:
              summary: Function 2 of mlx4_0 has timeouts (mra). See 'mlx4-cm-pv failures'.

  - name: a single failure of any kind never fires, early or late in a series
    input_series:
      - *web
      - *unnamed
      - series: mlx4_cm_pv_function_rejects_total{device="mlx4_0",function="1",direction="received",reason="stale"}
        values: 9 10x14 11x14
      - series: mlx4_cm_pv_function_rejects_total{device="mlx4_0",function="2",direction="sent",reason="stale"}
        values: 0 1x14 2x14
      - series: mlx4_cm_pv_function_timeouts_total{device="mlx4_0",function="1",stage="req"}
        values: 9 10x14 11x14
      - series: mlx4_cm_pv_function_drops_total{device="mlx4_0",function="1",reason="over_quota"}
        values: 90 106x14 122x14
      - series: mlx4_cm_pv_function_losses_total{device="mlx4_0",function="1",cause="pkey"}
        values: 0 8 16x28
    promql_expr_test:
      - { expr: "count_over_time(ALERTS{alertstate='firing'}[30m])", eval_time: 30m }

  - name: a full quota fires, and unknown ids do not
    input_series:
      - *web
      - series: mlx4_cm_pv_function_drops_total{device="mlx4_0",function="1",reason="over_quota"}
        values: 0 0 48
      - series: mlx4_cm_pv_function_drops_total{device="mlx4_0",function="1",reason="unknown_id"}
        values: 0 100 200
    alert_rule_test:
      - alertname: Mlx4CmPvConnectionsRefused
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, device: mlx4_0, function: "1", name: web-1, reason: over_quota }
            exp_annotations:
              summary: The host refuses new connections of function 1 (web-1) of mlx4_0 (over_quota). See 'mlx4-cm-pv status'.

  - name: steady losses fire, and a burst does not
    input_series:
      - *web
      - *unnamed
      - series: mlx4_cm_pv_function_losses_total{device="mlx4_0",function="1",cause="pkey"}
        values: 0+1x15
      - series: mlx4_cm_pv_function_losses_total{device="mlx4_0",function="2",cause="ring_full"}
        values: 0 900x14
    alert_rule_test:
      - { alertname: Mlx4CmPvMessagesLost, eval_time: 3m }
      - alertname: Mlx4CmPvMessagesLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, device: mlx4_0, function: "1", name: web-1, cause: pkey }
            exp_annotations:
              summary: The host keeps losing messages of function 1 (web-1) of mlx4_0 (pkey). See 'mlx4-cm-pv failures'.

  - name: only entries that cannot be given up count towards the quota
    input_series:
      - *web
      - *unnamed
      - { series: 'mlx4_cm_pv_function_live_entries{device="mlx4_0",function="1"}', values: 950x10 }
      - { series: 'mlx4_cm_pv_function_quota{device="mlx4_0",function="1"}', values: 1000x10 }
      - { series: 'mlx4_cm_pv_function_entries{device="mlx4_0",function="2",state="established"}', values: 1000x10 }
      - { series: 'mlx4_cm_pv_function_live_entries{device="mlx4_0",function="2"}', values: 850x10 }
      - { series: 'mlx4_cm_pv_function_quota{device="mlx4_0",function="2"}', values: 1000x10 }
    alert_rule_test:
      - { alertname: Mlx4CmPvFunctionNearQuota, eval_time: 4m }
      - alertname: Mlx4CmPvFunctionNearQuota
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, device: mlx4_0, function: "1", name: web-1 }
            exp_annotations:
              summary: Function 1 (web-1) of mlx4_0 uses 95% of its quota. See 'mlx4-cm-pv quota'.

  - name: each host that is not served gets one alert, and one with no work gets none
    input_series:
      - { series: 'mlx4_cm_pv_loaded{instance="unloaded"}', values: 0x10 }
      - { series: 'mlx4_cm_pv_attached_devices{instance="unloaded"}', values: 0x10 }
      - { series: 'mlx4_cm_pv_check_failed{instance="unloaded",check="running"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_loaded{instance="idle"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_attached_devices{instance="idle"}', values: 0x10 }
      - { series: 'mlx4_cm_pv_check_failed{instance="idle",check="running"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_check_failed{instance="idle",check="device",device="mlx4_0"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_loaded{instance="half"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_attached_devices{instance="half"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_check_failed{instance="half",check="device",device="mlx4_1"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_loaded{instance="no-sriov"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_attached_devices{instance="no-sriov"}', values: 0x10 }
      - { series: 'mlx4_cm_pv_loaded{instance="guest"}', values: 0x10 }
      - { series: 'mlx4_cm_pv_attached_devices{instance="guest"}', values: 0x10 }
    promql_expr_test:
      - { expr: "ALERTS{alertstate='firing'}", eval_time: 4m }
    alert_rule_test:
      - alertname: Mlx4CmPvNotLoaded
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: unloaded }
            exp_annotations:
              summary: The module is not loaded, so the C code serves. See 'mlx4-cm-pv check'.
      - alertname: Mlx4CmPvServesNoDevice
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: idle }
            exp_annotations:
              summary: The module is loaded, but serves no device. See 'mlx4-cm-pv check'.
      - alertname: Mlx4CmPvDeviceNotServed
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: half, check: device, device: mlx4_1 }
            exp_annotations:
              summary: The module does not serve mlx4_1. See 'mlx4-cm-pv check'.
      - { alertname: Mlx4CmPvNeedsAttention, eval_time: 6m }

  - name: any other check needs attention, unless it soon passes
    input_series:
      - { series: 'mlx4_cm_pv_check_failed{instance="a",check="livepatches"}', values: 1x10 }
      - { series: 'mlx4_cm_pv_check_failed{instance="b",check="upgrade"}', values: 1 stale }
    alert_rule_test:
      - alertname: Mlx4CmPvNeedsAttention
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, check: livepatches }
            exp_annotations:
              summary: The check of the livepatches fails. See 'mlx4-cm-pv check'.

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
