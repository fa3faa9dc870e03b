---
# A turn starts only when every host of the turn before has said that it finished. So a failure, a lost host or
# a turn out of order all stop the roll.
- name: Take turn {{ rke2_rolling_restart_turn + 1 }}
  when:
    - inventory_hostname in rke2_rolling_restart_roll.turns[rke2_rolling_restart_turn].hosts
    - rke2_rolling_restart_failure is falsy
    - >-
      rke2_rolling_restart_turn == 0
      or rke2_rolling_restart_roll.turns[rke2_rolling_restart_turn - 1].hosts
      | map('extract', hostvars, 'rke2_rolling_restart_finished_turn') | map('int') | min >= rke2_rolling_restart_turn - 1
  ansible.builtin.include_tasks: node.yml
