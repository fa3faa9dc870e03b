---
# For your own tasks: this host's Node, the host that does its API work, and in a rollback how far its turn got.
rke2_rolling_restart_node: "{{ _rke2_rolling_restart_schedule.nodes[inventory_hostname] }}"
rke2_rolling_restart_api_host: "{{ _rke2_rolling_restart_taken.results[-1].api_host }}"
rke2_rolling_restart_reached: "{{ _rke2_rolling_restart_taken.results[-1].reached }}"

# The rest is private. A task that runs the module first sets _rke2_rolling_restart_target to where it runs.
_rke2_rolling_restart_call:
  roll: "{{ _rke2_rolling_restart_roll.number }}"
  misuse: "{{ _rke2_rolling_restart_roll.misuse }}"
  target: "{{ _rke2_rolling_restart_target }}"
  connection:
    kubeconfig: "{{ rke2_rolling_restart_kubeconfig }}"
    context: "{{ rke2_rolling_restart_context }}"
    apiserver_port: "{{ rke2_rolling_restart_apiserver_port }}"
  commands:
    restart_command: "{{ rke2_rolling_restart_restart_command }}"
    reboot_command: "{{ rke2_rolling_restart_reboot_command }}"
# This host's steps in the stage that runs. Only the stages of a rollback bring their own.
_rke2_rolling_restart_queued: >-
  {{ (_rke2_rolling_restart_stage.steps or _rke2_rolling_restart_schedule.steps[_rke2_rolling_restart_stage.number])
     .get(inventory_hostname, []) }}
