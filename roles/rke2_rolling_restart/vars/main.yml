---
# For the hooks: this host's Node, and the host that does its API work.
rke2_rolling_restart_node: "{{ rke2_rolling_restart_roll.known[inventory_hostname].node }}"
rke2_rolling_restart_api_host: "{{ rke2_rolling_restart_place.api.host }}"

# The rest is private. The action plugin merges the `options` of these calls into the task's own.
rke2_rolling_restart_place: "{{ rke2_rolling_restart_roll.places[inventory_hostname] }}"

# Each task that talks to the API sets rke2_rolling_restart_api to the server, or the controller, that it runs on.
rke2_rolling_restart_connection:
  kubeconfig: "{{ rke2_rolling_restart_api.kubeconfig or rke2_rolling_restart_kubeconfig }}"
  context: "{{ rke2_rolling_restart_context }}"
  apiserver_port: "{{ rke2_rolling_restart_apiserver_port }}"
  holder: "{{ rke2_rolling_restart_roll.holder }}"
  servers: "{{ rke2_rolling_restart_roll.servers }}"
  max_unavailable: "{{ rke2_rolling_restart_roll.max_unavailable }}"

rke2_rolling_restart_node_call:
  on_controller: "{{ rke2_rolling_restart_api.on_controller }}"
  diagnostics_dir: "{{ rke2_rolling_restart_diagnostics_dir }}"
  options:
    - "{{ rke2_rolling_restart_member.options }}"
    - "{{ rke2_rolling_restart_connection }}"
    - progress_label: "{{ rke2_rolling_restart_place.label }}"
      ended_holders: "{{ rke2_rolling_restart_roll.ended_holders }}"
      rehearsed: >-
        {{ rke2_rolling_restart_roll.queue[:rke2_rolling_restart_place.queue_start] | map(attribute='node') | list
           if ansible_check_mode else [] }}
      nodes: >-
        {{ rke2_rolling_restart_roll.queue[rke2_rolling_restart_place.queue_start:]
           | selectattr('id', 'eq', rke2_rolling_restart_member.options.roll_id) | map(attribute='node') | list }}

rke2_rolling_restart_host_call:
  diagnostics_dir: "{{ rke2_rolling_restart_diagnostics_dir }}"
  options:
    - name: "{{ rke2_rolling_restart_node }}"
      service: "{{ rke2_rolling_restart_service }}"
      data_dir: "{{ rke2_rolling_restart_data_dir }}"
      quorum: "{{ rke2_rolling_restart_prepared.quorum | default('') }}"
      skip_checks: "{{ rke2_rolling_restart_member.options.skip_checks }}"
      timeout: "{{ rke2_rolling_restart_member.options.timeout }}"
      progress_label: "{{ rke2_rolling_restart_place.label }}"
