---
# Each variable is described in meta/argument_specs.yml.

# The roll
rke2_rolling_restart_method: service
rke2_rolling_restart_timeout: 10m
rke2_rolling_restart_max_unavailable: 1
rke2_rolling_restart_topology_key: topology.kubernetes.io/zone
rke2_rolling_restart_id: ""
rke2_rolling_restart_expect_version: ""
rke2_rolling_restart_only_if: []
rke2_rolling_restart_finish_by: ""
rke2_rolling_restart_window: ""
rke2_rolling_restart_etcd_snapshot: false
rke2_rolling_restart_resume_within: 12h
rke2_rolling_restart_take_over: false
rke2_rolling_restart_claim_for: ""
rke2_rolling_restart_waive: []
rke2_rolling_restart_skip_checks: []
rke2_rolling_restart_diagnostics_dir: ~/.ansible/noderoll-diagnostics
rke2_rolling_restart_report_file: ""
rke2_rolling_restart_require_complete: false

# The host. Empty values are read on the host itself.
rke2_rolling_restart_become: true
rke2_rolling_restart_node_name: "{{ rke2_node_name | default('') }}"
rke2_rolling_restart_data_dir: "{{ rke2_data_path | default('') }}"
rke2_rolling_restart_service: ""
rke2_rolling_restart_restart_command: []
rke2_rolling_restart_reboot_command: ""

# The API. Without a kubeconfig, a live server does this work with its own.
rke2_rolling_restart_kubeconfig: ""
rke2_rolling_restart_context: ""
rke2_rolling_restart_apiserver_port: ""

# The drain
# `bool` makes false of a typing error, so what is not true is passed on for the module to check.
rke2_rolling_restart_drain: "{{ 'auto' if rke2_drain_node_during_upgrade | default(true) | bool else rke2_drain_node_during_upgrade }}"
rke2_rolling_restart_delete_emptydir_data: auto
rke2_rolling_restart_force: false
rke2_rolling_restart_disable_eviction: false
rke2_rolling_restart_ignore_daemonsets: true
rke2_rolling_restart_grace_period: ""
rke2_rolling_restart_pod_selector: ""
rke2_rolling_restart_skip_wait_for_delete_timeout: ""
rke2_rolling_restart_kubectl_args: "{{ rke2_drain_additional_args | default('') }}"
rke2_rolling_restart_uncordon_on_failure: true
rke2_rolling_restart_keep_available: auto
rke2_rolling_restart_surge: auto
rke2_rolling_restart_evict_last: []
rke2_rolling_restart_let_finish: [helmcharts.helm.cattle.io/chart]
rke2_rolling_restart_let_finish_jobs: [helm-install-*, helm-delete-*]
rke2_rolling_restart_wait_for_volume_detach: "{{ rke2_rolling_restart_method != 'service' }}"
rke2_rolling_restart_load_balancer_delay: 0

# Health, before and after each node
rke2_rolling_restart_wait: true
rke2_rolling_restart_stable_for: 0
rke2_rolling_restart_health_scope: cluster
rke2_rolling_restart_health_namespaces: []
rke2_rolling_restart_health_exclude_namespaces: []
rke2_rolling_restart_health_exclude_selector: ""
rke2_rolling_restart_tolerate_existing: false
rke2_rolling_restart_gates: []
rke2_rolling_restart_accept_changes: []

# Your own task files, run as the node's host
rke2_rolling_restart_before_drain_tasks: ""
rke2_rolling_restart_before_restart_tasks: ""
rke2_rolling_restart_verify_tasks: ""
rke2_rolling_restart_after_restart_tasks: ""
rke2_rolling_restart_rollback_tasks: ""
