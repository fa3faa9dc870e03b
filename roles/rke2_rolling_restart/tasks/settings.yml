---
- name: Start a roll
  noderoll_roll:
    step: start
    report: "{{ rke2_rolling_restart_report_file }}"
  run_once: true
  register: _rke2_rolling_restart_roll

- name: Check this host's settings, and add it to the roll
  noderoll_roll:
    step: add_host
    cluster_group: "{{ rke2_cluster_group_name | default('') }}"
    servers_group: "{{ rke2_servers_group_name | default('') }}"
    agents_group: "{{ rke2_agents_group_name | default('') }}"
    node_name: "{{ rke2_rolling_restart_node_name }}"
    data_dir: "{{ rke2_rolling_restart_data_dir }}"
    service: "{{ rke2_rolling_restart_service }}"
    become: "{{ rke2_rolling_restart_become }}"
    max_unavailable: "{{ rke2_rolling_restart_max_unavailable }}"
    topology_key: "{{ rke2_rolling_restart_topology_key }}"
    on_controller: "{{ rke2_rolling_restart_kubeconfig is truthy }}"
    method: "{{ rke2_rolling_restart_method }}"
    has_restart_command: "{{ rke2_rolling_restart_restart_command is truthy }}"
    diagnostics_dir: "{{ rke2_rolling_restart_diagnostics_dir }}"
    report_file: "{{ rke2_rolling_restart_report_file }}"
    require_complete: "{{ rke2_rolling_restart_require_complete }}"
    job: "{{ _rke2_rolling_restart_job | default({}) }}"
    times:
      finish_by: "{{ rke2_rolling_restart_finish_by }}"
      window: "{{ rke2_rolling_restart_window }}"
    etcd_snapshot: "{{ rke2_rolling_restart_etcd_snapshot }}"
    gates: "{{ rke2_rolling_restart_gates }}"
    hooks:
      before_drain_tasks: "{{ rke2_rolling_restart_before_drain_tasks }}"
      before_restart_tasks: "{{ rke2_rolling_restart_before_restart_tasks }}"
      verify_tasks: "{{ rke2_rolling_restart_verify_tasks }}"
      after_restart_tasks: "{{ rke2_rolling_restart_after_restart_tasks }}"
      rollback_tasks: "{{ rke2_rolling_restart_rollback_tasks }}"
    # These are the module's own.
    options:
      # As JSON, since ansible-core 2.15 makes text of a mapping that holds a date.
      roll_id: "{{ rke2_rolling_restart_id | to_json }}"
      expect_version: "{{ rke2_rolling_restart_expect_version }}"
      only_if: "{{ rke2_rolling_restart_only_if }}"
      timeout: "{{ rke2_rolling_restart_timeout }}"
      resume_within: "{{ rke2_rolling_restart_resume_within }}"
      take_over: "{{ rke2_rolling_restart_take_over }}"
      claim_for: "{{ rke2_rolling_restart_claim_for }}"
      waive: "{{ rke2_rolling_restart_waive }}"
      skip_checks: "{{ rke2_rolling_restart_skip_checks }}"
      drain: "{{ rke2_rolling_restart_drain }}"
      delete_emptydir_data: "{{ rke2_rolling_restart_delete_emptydir_data }}"
      force: "{{ rke2_rolling_restart_force }}"
      disable_eviction: "{{ rke2_rolling_restart_disable_eviction }}"
      ignore_daemonsets: "{{ rke2_rolling_restart_ignore_daemonsets }}"
      grace_period: "{{ rke2_rolling_restart_grace_period }}"
      pod_selector: "{{ rke2_rolling_restart_pod_selector }}"
      skip_wait_for_delete_timeout: "{{ rke2_rolling_restart_skip_wait_for_delete_timeout }}"
      kubectl_args: "{{ rke2_rolling_restart_kubectl_args }}"
      uncordon_on_failure: "{{ rke2_rolling_restart_uncordon_on_failure }}"
      keep_available: "{{ rke2_rolling_restart_keep_available }}"
      surge: "{{ rke2_rolling_restart_surge }}"
      evict_last: "{{ rke2_rolling_restart_evict_last }}"
      let_finish: "{{ rke2_rolling_restart_let_finish }}"
      let_finish_jobs: "{{ rke2_rolling_restart_let_finish_jobs }}"
      wait_for_volume_detach: "{{ rke2_rolling_restart_wait_for_volume_detach }}"
      load_balancer_delay: "{{ rke2_rolling_restart_load_balancer_delay }}"
      wait: "{{ rke2_rolling_restart_wait }}"
      stable_for: "{{ rke2_rolling_restart_stable_for }}"
      health_scope: "{{ rke2_rolling_restart_health_scope }}"
      health_namespaces: "{{ rke2_rolling_restart_health_namespaces }}"
      health_exclude_namespaces: "{{ rke2_rolling_restart_health_exclude_namespaces }}"
      health_exclude_selector: "{{ rke2_rolling_restart_health_exclude_selector }}"
      tolerate_existing: "{{ rke2_rolling_restart_tolerate_existing }}"
      accept_changes: "{{ rke2_rolling_restart_accept_changes }}"
  # The result has the gates, for which this keeps them out of every file and log.
  no_log: true
  register: _rke2_rolling_restart_added
